package k3s

// Node is a host as the control plane sees it. Root is the host's / as a folder of this machine.
type Node struct{ Name, Root, IP, Version string }

// pods are those of one Node. They outlast k3s, as containers do.
type pods struct {
	cluster *Cluster
	node    string
	stop    func()
}

func (r *run) runPods() error {
	m := r.Machine
	m.mu.Lock()
	defer m.mu.Unlock()
	if r.cluster.Fake != nil || m.pods != nil && m.pods.cluster == r.cluster && m.pods.node == r.name {
		return nil
	}
	m.killPods()
	stop, err := r.Network.plane.RunPods(Node{Name: r.name, Root: m.Root.Name(), IP: m.IP, Version: r.Version})
	if err == nil {
		m.pods = &pods{r.cluster, r.name, stop}
	}
	return err
}

// KillPods ends the machine's pods until k3s starts again.
func (m *Machine) KillPods() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.killPods()
}

func (m *Machine) killPods() {
	if m.pods != nil {
		m.pods.stop()
	}
	m.pods = nil
}
