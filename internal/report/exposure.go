package report

// Exposure is something that git publishes on the private network.
type Exposure struct {
	// Via is netbird, https, tcp or udp.
	Via string `json:"via"`
	// Address is what a client connects to.
	Address string `json:"address"`
	// Target is NAMESPACE/SERVICE[:PORT], or a URL.
	Target string `json:"target"`
	File   string `json:"file"`
}
