package ssh

import (
	"context"
	"net"
	"net/netip"
	"strings"
	"time"

	"golang.org/x/net/dns/dnsmessage"
)

const (
	// lookupTime is how long the system, and then the network, gets to answer.
	lookupTime = 3 * time.Second
	// A Pi on Wi-Fi sleeps through many a question.
	questionInterval = 500 * time.Millisecond
)

// localNames finds the address behind NAME.local, which a static program cannot
// leave to the system on Linux.
type localNames struct {
	system func(ctx context.Context, network, name string) ([]netip.Addr, error)
	// group is where the questions of multicast DNS go, from each of the sources.
	group   netip.AddrPort
	sources func() []netip.Addr
}

var localNetwork = localNames{net.DefaultResolver.LookupNetIP, netip.MustParseAddrPort("224.0.0.251:5353"), multicastSources}

// resolve gives any other name back, and one that nobody answers for.
func (l localNames) resolve(ctx context.Context, name string) string {
	if !strings.HasSuffix(name, ".local") {
		return name
	}
	forSystem, cancel := context.WithTimeout(ctx, lookupTime)
	defer cancel()
	if found, _ := l.system(forSystem, "ip4", name); len(found) > 0 {
		return found[0].Unmap().String()
	}

	ctx, cancel = context.WithTimeout(ctx, lookupTime)
	defer cancel()
	answers := make(chan netip.Addr)
	for _, source := range l.sources() {
		go func() {
			if address := l.ask(ctx, source, name+"."); address.IsValid() {
				select {
				case answers <- address:
				case <-ctx.Done():
				}
			}
		}()
	}
	select {
	case address := <-answers:
		return address.String()
	case <-ctx.Done():
		return name
	}
}

// ask sends from a port of its own, to which hosts answer directly (RFC 6762, section 6.7).
func (l localNames) ask(ctx context.Context, source netip.Addr, name string) (none netip.Addr) {
	asked, nameErr := dnsmessage.NewName(name)
	question, packErr := (&dnsmessage.Message{Questions: []dnsmessage.Question{{Name: asked, Type: dnsmessage.TypeA, Class: dnsmessage.ClassINET}}}).Pack()
	if nameErr != nil || packErr != nil {
		return none
	}
	socket, err := net.ListenUDP("udp4", net.UDPAddrFromAddrPort(netip.AddrPortFrom(source, 0)))
	if err != nil {
		return none
	}
	defer func() { _ = socket.Close() }()
	for packet := make([]byte, 9000); ctx.Err() == nil; {
		if _, err := socket.WriteToUDPAddrPort(question, l.group); err != nil {
			return none
		}
		_ = socket.SetReadDeadline(time.Now().Add(questionInterval)) // If it fails, so does Read.
		for n, err := socket.Read(packet); err == nil; n, err = socket.Read(packet) {
			if address := addressIn(packet[:n], name); address.IsValid() {
				return address
			}
		}
	}
	return none
}

func addressIn(packet []byte, name string) (none netip.Addr) {
	var message dnsmessage.Message
	if message.Unpack(packet) != nil {
		return none
	}
	for _, answer := range message.Answers {
		if record, ok := answer.Body.(*dnsmessage.AResource); ok && strings.EqualFold(answer.Header.Name.String(), name) {
			return netip.AddrFrom4(record.A)
		}
	}
	return none
}

// multicastSources has an address on each network, since a VPN may own the default route.
func multicastSources() (sources []netip.Addr) {
	interfaces, _ := net.Interfaces() // Without any, nobody is asked.
	for _, each := range interfaces {
		if wanted := net.FlagUp | net.FlagMulticast; each.Flags&(wanted|net.FlagLoopback|net.FlagPointToPoint) != wanted {
			continue
		}
		addresses, _ := each.Addrs()
		for _, address := range addresses {
			if prefix, err := netip.ParsePrefix(address.String()); err == nil && prefix.Addr().Is4() {
				sources = append(sources, prefix.Addr())
			}
		}
	}
	return sources
}
