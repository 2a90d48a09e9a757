package versions

import "testing"

func TestLacks(t *testing.T) {
	for _, test := range []struct {
		operator, flux string
		want           bool
	}{
		{Operator, Flux, false},
		{Operator, "2.10.0", true},
		{Operator, "3.x", true},
		{"0.58.1", "2.9.5", true},
		{"0.58.1", "v2.9.4", false},
		{"0.55.0", "2.9.5", true},
		{"0.55.0", "2.9.2", false}, // not known either way
		{"0.49.0", "2.9.x", true},
		{"0.49.0", "2.x", false},
		{"0.99.0", "2.12.0", false},
		{">=0.50", "2.9.5", false},
	} {
		if got := Lacks(test.operator, test.flux); got != test.want {
			t.Errorf("Lacks(%s, %s) = %t", test.operator, test.flux, got)
		}
	}
}

func TestAnOperatorGetsAFluxThatItShips(t *testing.T) {
	for operator, want := range map[string]string{"0.40.0": "2.x", "0.52.0": "2.8.8", "0.57.0": "2.9.0", "0.58.1": "2.9.4", "0.60.0": Flux} {
		if got := FluxFor(operator); got != want || Lacks(operator, got) {
			t.Errorf("FluxFor(%s) = %s, want %s", operator, got, want)
		}
	}
}

func TestKubernetes(t *testing.T) {
	for flux, want := range map[string]string{"2.x": "1.33", "v2.8.0": "1.33", "2.7.x": "1.32", "2.6.4": "1.31", "2.5.1": "1.30", "2.4.0": "", "2.12.0": "1.33", "": ""} {
		if got := Kubernetes(flux); got != want {
			t.Errorf("Kubernetes(%q) = %q, want %q", flux, got, want)
		}
	}
}

func TestComparisonsIgnoreTheDigestAndThePrefix(t *testing.T) {
	if !Equal("v0.59.0", "0.59.0+abc") || Equal("0.59.x", "0.59.0") || !Less("0.9.0", "0.10.0+abc") || Less("0.x", "1.0.0") {
		t.Error("versions are compared by their text")
	}
}
