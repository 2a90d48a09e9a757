package doctor

import (
	"path"
	"strconv"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

var underVoltage = rule[*Host]{"under-voltage", checkUnderVoltage}

// The bits of the firmware's get_throttled.
const (
	lowNow       = 1 << 0
	lowSinceBoot = 1 << 16
)

func checkUnderVoltage(h *Host) ([]report.Finding, error) {
	var state uint64
	sensors := h.glob("sys/devices/platform/soc*/*firmware/get_throttled")
	for _, name := range sensors {
		bits, _ := strconv.ParseUint(strings.TrimPrefix(strings.TrimSpace(h.text(name)), "0x"), 16, 32)
		state |= bits
	}
	for _, name := range h.glob("sys/class/hwmon/*/name") {
		if strings.TrimSpace(h.text(name)) != "rpi_volt" {
			continue
		}
		sensors = append(sensors, name)
		if strings.TrimSpace(h.text(path.Join(path.Dir(name), "in0_lcrit_alarm"))) == "1" {
			state |= lowNow
		}
	}
	const fix = "use the official power supply and a short cable, and give USB disks a powered hub"
	switch {
	case len(sensors) == 0:
		return nil, errNoEvidence
	case state&lowNow != 0:
		return found(warnf("the supply's voltage is too low, which slows the Pi down and corrupts SD cards").fix(fix))
	case state&lowSinceBoot != 0:
		return found(warnf("the supply's voltage has dropped too low at least once since the Pi started, which can corrupt the SD card").fix(fix))
	}
	return found()
}
