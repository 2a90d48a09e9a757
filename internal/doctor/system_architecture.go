package doctor

import (
	"debug/elf"
	"io"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

var systemArchitecture = rule[*Host]{"system-architecture", checkSystemArchitecture}

const reinstall64 = "install a 64-bit system, such as Raspberry Pi OS Lite (64-bit); a Pi 3, a Zero 2 and all later ones can run it"

func checkSystemArchitecture(h *Host) ([]report.Finding, error) {
	if is32, known := h.is32Bit(); !known {
		return nil, errNoEvidence
	} else if !is32 {
		return found()
	}
	// In a cluster, another node may be able to run it.
	alone := !h.IsAgent() && !h.clusterAnswers
	return found(findingf(errorIf(alone), "this is a 32-bit system, and the Flux Operator needs a 64-bit one").fix(reinstall64))
}

// is32Bit reads a program, because the 32-bit Raspberry Pi OS boots a 64-bit
// kernel where it can, and `uname -m` then says aarch64.
func (h *Host) is32Bit() (is32, known bool) {
	if h.node != nil {
		return h.node.Arch == "arm" || h.node.Arch == "386", true
	}
	program, err := h.files.Open("usr/bin/env")
	if err != nil {
		return false, false
	}
	defer func() { _ = program.Close() }()
	var header [elf.EI_NIDENT]byte
	if _, err := io.ReadFull(program, header[:]); err != nil || string(header[:len(elf.ELFMAG)]) != elf.ELFMAG {
		return false, false
	}
	return elf.Class(header[elf.EI_CLASS]) == elf.ELFCLASS32, true
}
