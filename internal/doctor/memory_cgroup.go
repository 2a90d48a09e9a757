package doctor

import (
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/base/textfile"
	"github.com/pilotlight-sh/pilotlight/internal/client/machine"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

var memoryCgroup = rule[*Host]{"memory-cgroup", checkMemoryCgroup}

const (
	enableMemory = "cgroup_enable=memory"
	cgroupWords  = "cgroup_memory=1 " + enableMemory
)

func checkMemoryCgroup(h *Host) ([]report.Finding, error) {
	on, running := h.hasMemoryCgroup()
	boot := h.bootFile()
	switch {
	case on:
		return found()
	case boot == "" && running:
		return found(errorf("the memory cgroup is off, so k3s cannot start").
			fix("add `%s` to the kernel's command line, take out cgroup_disable=memory, and reboot", cgroupWords))
	case boot == "" && h.mounted && h.has("boot/firmware", "etc/rpi-issue"):
		return found(notef("not checked: cmdline.txt is on the card's boot partition, which is not mounted under %s", h.dir).
			fix("run it again with --root on that partition"))
	case boot == "":
		return nil, errNoEvidence
	}

	content, err := fs.ReadFile(h.files, boot)
	if err != nil {
		return nil, report.Errorf(report.Failed, "cannot read %s: %w", h.path(boot), errors.Unwrap(err)).WithHint("run it again with sudo")
	}
	file, state := h.path(boot), "the memory cgroup is off, so k3s cannot start"
	if !running {
		state = "the memory cgroup will be off, so k3s will not start"
	}
	line, later, _ := strings.Cut(string(textfile.TrimMark(content)), "\n")
	add := "add `" + cgroupWords + "` to the end of the first line of " + file + ", and reboot"
	switch misplaced := h.misplacedWords(boot); {
	case !running && enablesMemory(line):
		return found()
	case !running && h.bootsDistributionKernel(boot) && !strings.Contains(line, "cgroup_disable=memory"):
		return nil, errNoEvidence
	case enablesMemory(line) && !enablesMemory(h.text("proc/cmdline")):
		return found(errorf("%s: %s has `%s`, but there has been no reboot since", state, file, enableMemory).in(file).
			fix("run `sudo reboot`"))
	case enablesMemory(line):
		return found(errorf("%s, although the kernel was started with `%s`", state, enableMemory).in(file).
			fix("this kernel was built without it: install the distribution's own, and reboot"))
	case enablesMemory(later):
		return found(errorf("%s: the setting is on a second line, and only the first is read", state).in(file).
			fix("join the lines: move `%s` to the end of the first line of %s, and reboot", cgroupWords, file))
	case misplaced != "":
		return found(errorf("%s: the setting is in %s, but the file in use is %s", state, h.path(misplaced), file).in(file).fix("%s", add))
	}
	return found(errorf("%s: the kernel's command line does not turn it on", state).in(file).fix("%s", add))
}

// BootFix is an edit of the kernel's command line, which counts after a reboot.
type BootFix struct {
	File string
	// New equals Old if only the reboot is missing.
	Old, New []byte
}

// MemoryCgroupFix is needed if the memory cgroup is off, and a boot file can turn it on.
func MemoryCgroupFix(facts *machine.Facts) (_ BootFix, needed bool) {
	h := overSSH(Node{Facts: facts}, nil)
	on, running := h.hasMemoryCgroup()
	boot := h.bootFile()
	if on || !running || boot == "" || enablesMemory(h.text("proc/cmdline")) {
		return BootFix{}, false
	}
	old := h.text(boot)
	line, _, _ := strings.Cut(old, "\n")
	if strings.TrimSpace(line) == "" {
		return BootFix{}, false // This is not the line that the system has booted with.
	}
	fixed := old
	if end := len(strings.TrimRight(line, " \t\r")); !enablesMemory(line) {
		fixed = old[:end] + " " + cgroupWords + old[end:]
	}
	return BootFix{File: h.path(boot), Old: []byte(old), New: []byte(fixed)}, true
}

// hasMemoryCgroup asks the kernel, if one is running. Under cgroup v2, a
// healthy kernel may have no memory row in /proc/cgroups.
func (h *Host) hasMemoryCgroup() (on, running bool) {
	if controllers := "sys/fs/cgroup/cgroup.controllers"; h.has(controllers) {
		return slices.Contains(strings.Fields(h.text(controllers)), "memory"), true
	}
	table := h.text("proc/cgroups")
	for row := range strings.Lines(table) {
		if columns := strings.Fields(row); len(columns) == 4 && columns[0] == "memory" {
			return columns[3] == "1", true
		}
	}
	return false, table != ""
}

// enablesMemory reads a command line as the kernel does: the last word wins.
func enablesMemory(commandLine string) (on bool) {
	for word := range strings.FieldsSeq(commandLine) {
		switch key, list, _ := strings.Cut(word, "="); {
		case !slices.Contains(strings.Split(list, ","), "memory"):
		case key == "cgroup_enable":
			on = true
		case key == "cgroup_disable":
			on = false
		}
	}
	return on
}

// misplacedWords names a file that has the words, and that nothing reads.
func (h *Host) misplacedWords(inUse string) string {
	for _, name := range slices.Concat(bootFiles, []string{"boot/firmware/config.txt", "boot/config.txt", "config.txt"}) {
		if name != inUse && enablesMemory(h.text(name)) {
			return name
		}
	}
	return ""
}

// bootsDistributionKernel tells Ubuntu's and Debian's cards, whose kernels need
// no words, from those with Raspberry Pi's own, which is called kernel*.img.
func (h *Host) bootsDistributionKernel(boot string) bool {
	beside := func(pattern string) bool { return len(h.glob(path.Join(path.Dir(boot), pattern))) > 0 }
	return beside("vmlinuz*") && !beside("kernel*.img")
}
