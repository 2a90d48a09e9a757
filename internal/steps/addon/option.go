package addon

import (
	"errors"
	"fmt"
	"net/mail"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/pilotlight-sh/pilotlight/internal/backup"
	"github.com/pilotlight-sh/pilotlight/internal/flux/versions"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/manifests"
)

// Parse checks a value, and gives it in the one spelling that git gets.
func Parse(option manifests.Option, raw string) (string, error) {
	kind, known := types[option.Type]
	if !known {
		return "", report.Errorf(report.Usage, "%s is not an option that can be given", option.Name)
	}
	value, err := kind.parse(option, strings.TrimSpace(raw))
	if err == nil {
		return value, nil
	}
	shown := fmt.Sprintf(" %q", raw)
	if kind.mayBeSecret {
		shown = ""
	}
	return "", report.Errorf(report.Usage, "--%s%s: %w", option.Flag(), shown, err).WithHint("%s", kind.hint+strings.Join(option.Choices, ", "))
}

type optionType struct {
	parse       func(manifests.Option, string) (string, error)
	hint        string
	mayBeSecret bool
}

var types = map[string]optionType{
	"secret":  {parse: plain(secret), hint: "leave the key alone on its line", mayBeSecret: true},
	"file":    {parse: plain(fileText), hint: "check that it is the right file", mayBeSecret: true},
	"address": {parse: plain(text), hint: "give it on one line", mayBeSecret: true},
	"cron":    {parse: plain(schedule), hint: `give the minute, hour, day, month and weekday in quotes, such as "30 2 * * *" for 02:30 each night`},
	"text":    {parse: plain(text), hint: "give it on one line"},
	"label":   {parse: plain(Label), hint: "give letters, digits and hyphens, such as home"},
	"domain":  {parse: plain(Domain), hint: "give letters, digits, hyphens and dots"},
	"email":   {parse: plain(email), hint: "give one such as admin@example.com"},
	"url":     {parse: plain(server), hint: "give it as https://HOST or https://HOST/PATH", mayBeSecret: true},
	"ip":      {parse: plain(address), hint: "give one in the cluster's Service range, such as 10.43.0.80 on k3s or 10.96.0.80 on kind"},
	"cidrs":   {parse: plain(subnets), hint: "give networks such as 10.43.0.0/16,192.168.1.0/24"},
	"tags":    {parse: plain(tags), hint: "give tags such as tag:k8s,tag:home"},
	"count":   {parse: plain(count), hint: "give a number such as 2"},
	"size":    {parse: plain(size), hint: "give one such as 200M or 1Gi"},
	"switch":  {parse: plain(boolean), hint: "give true or false"},
	"chart":   {parse: plain(chart), hint: "give it as oci://HOST/PATH/CHART, and its version with the flag for that", mayBeSecret: true},
	"image":   {parse: plain(image), hint: "give it as HOST/PATH:TAG, so that a rebuild gets the same one", mayBeSecret: true},
	"version": {parse: version, hint: "give all three numbers, such as 1.2.3, so that a rebuild gets the same chart"},
	"choice":  {parse: choice, hint: "choose among "},
}

func plain(parse func(string) (string, error)) func(manifests.Option, string) (string, error) {
	return func(_ manifests.Option, raw string) (string, error) { return parse(raw) }
}

func provided(value string, valid bool, fault string) (string, error) {
	if !valid {
		return "", errors.New(fault)
	}
	return value, nil
}

func text(raw string) (string, error) {
	return provided(raw, raw != "" && !strings.ContainsFunc(raw, unicode.IsControl), "it is blank or has control characters")
}

func fileText(raw string) (string, error) {
	return provided(strings.ReplaceAll(raw, "\r\n", "\n"), raw != "" && utf8.ValidString(raw), "it is blank, or is not text")
}

func schedule(raw string) (string, error) {
	raw = strings.Join(strings.Fields(raw), " ")
	_, err := backup.LongestGap(raw)
	return raw, err
}

func secret(raw string) (string, error) {
	return provided(raw, raw != "" && !strings.ContainsFunc(raw, unicode.IsSpace), "it holds more than one word")
}

// Label gives one label of a DNS name, in lower case.
func Label(raw string) (string, error) {
	label := strings.ToLower(raw)
	return provided(label, len(validation.IsDNS1123Label(label)) == 0, "it is not a DNS label of at most 63 characters")
}

// Domain gives a DNS name in lower case, without a final dot.
func Domain(raw string) (string, error) {
	name := strings.TrimSuffix(strings.ToLower(raw), ".")
	tooLong := slices.ContainsFunc(strings.Split(name, "."), func(label string) bool { return len(label) > validation.DNS1123LabelMaxLength })
	return provided(name, !tooLong && len(validation.IsDNS1123Subdomain(name)) == 0, "it is not a DNS name")
}

func email(raw string) (string, error) {
	parsed, err := mail.ParseAddress(raw)
	return provided(raw, err == nil && parsed.Address == raw, "it is not an email address")
}

// A URL may end up in a container's arguments, which are split at spaces and expand $(NAME).
var urlPath = regexp.MustCompile(`^[\w./~-]*$`)

func server(raw string) (string, error) {
	parsed, err := url.Parse(raw)
	if err != nil || parsed.Scheme != "https" && parsed.Scheme != "http" || !isHost(parsed.Hostname()) ||
		parsed.User != nil || parsed.RawQuery+parsed.Fragment != "" || !urlPath.MatchString(parsed.Path) {
		return "", errors.New("it is not an https:// or http:// address without a password or a query")
	}
	return parsed.Scheme + "://" + strings.ToLower(parsed.Host) + strings.TrimRight(parsed.Path, "/"), nil
}

func isHost(host string) bool {
	_, notName := Domain(host)
	_, notAddress := address(host)
	return notName == nil || notAddress == nil
}

func address(raw string) (string, error) {
	parsed, err := netip.ParseAddr(raw)
	return provided(parsed.String(), err == nil && parsed.Zone() == "", "it is not an IP address")
}

// subnets sorts them, so that their order is no disagreement with git.
func subnets(raw string) (string, error) {
	var all []string
	for item := range strings.SplitSeq(raw, ",") {
		item = strings.TrimSpace(item)
		prefix, err := netip.ParsePrefix(item)
		switch {
		case err != nil:
			return "", fmt.Errorf("%q is not a CIDR", item)
		case prefix != prefix.Masked():
			return "", fmt.Errorf("%s names a host; its network is %s", item, prefix.Masked())
		case prefix.Bits() == 0:
			return "", fmt.Errorf("%s would make an exit node, not a subnet router", item)
		}
		all = append(all, prefix.String())
	}
	slices.Sort(all)
	return strings.Join(slices.Compact(all), ","), nil
}

func count(raw string) (string, error) {
	n, err := strconv.Atoi(raw)
	return provided(strconv.Itoa(n), err == nil && n >= 1 && n <= 100, "it is not a number from 1 to 100")
}

// sizeForm leaves out the suffix m, which Kubernetes reads as thousandths.
var sizeForm = regexp.MustCompile(`^\d{1,15}$|^\d{1,6}(\.\d{1,3})?(k|[MG]|[KMG]i)$`)

func size(raw string) (string, error) {
	if !sizeForm.MatchString(raw) {
		return "", errors.New("it is not a number of bytes, alone or with k, M, G, Ki, Mi or Gi")
	}
	quantity, err := resource.ParseQuantity(raw)
	return strconv.FormatInt(quantity.Value(), 10), err
}

func boolean(raw string) (string, error) {
	on, err := strconv.ParseBool(raw)
	return provided(strconv.FormatBool(on), err == nil, "it is neither true nor false")
}

var (
	chartForm = regexp.MustCompile(`^oci://[\w.:\[\]-]+(/[\w.-]+)+$`)
	imageForm = regexp.MustCompile(`^[\w.-]+(:\d+)?(/[\w.-]+)*(:[\w.-]+|(:[\w.-]+)?@sha256:[0-9a-f]{64})$`)
)

func chart(raw string) (string, error) {
	raw = strings.TrimRight(raw, "/")
	return provided(raw, chartForm.MatchString(raw), "it is not the address of a chart in an OCI registry")
}

func image(raw string) (string, error) {
	return provided(raw, imageForm.MatchString(raw), "it is not an image with a tag or a digest")
}

// version starts with a v if the chart's own tags do.
func version(option manifests.Option, raw string) (string, error) {
	tag := strings.TrimPrefix(raw, "v")
	if strings.HasPrefix(option.Default, "v") {
		tag = "v" + tag
	}
	return provided(tag, versions.Exact(raw) != nil, "it is not a version")
}

func choice(option manifests.Option, raw string) (string, error) {
	return provided(raw, slices.Contains(option.Choices, raw), "it is not one of the choices")
}

var tagForm = regexp.MustCompile(`^tag:[a-zA-Z][a-zA-Z0-9-]*$`)

// tags sorts them, so that their order is no disagreement with git.
func tags(raw string) (string, error) {
	var all []string
	for item := range strings.SplitSeq(raw, ",") {
		tag := "tag:" + strings.TrimPrefix(strings.TrimSpace(item), "tag:")
		if !tagForm.MatchString(tag) {
			return "", fmt.Errorf("%q is not a letter followed by letters, digits and hyphens", item)
		}
		all = append(all, tag)
	}
	slices.Sort(all)
	return strings.Join(slices.Compact(all), ","), nil
}
