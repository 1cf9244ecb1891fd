package ofi

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/farside/farside/internal/config"
	"github.com/farside/farside/internal/transport/ofi/fi"
)

// preferred reports whether a provider drives hardware that verbs cannot, or can only by the kernel's emulation.
// psm3 and verbs are not among them: the transport verbs serves their devices.
func preferred(info fi.Info) bool {
	return slices.Contains([]string{"cxi", "efa", "opx", "psm2"}, info.Core()) && info.Provider == info.Core()
}

// emulated reports whether a provider runs over the kernel's sockets.
func emulated(info fi.Info) bool {
	return slices.Contains([]string{"net", "sockets", "tcp", "udp"}, info.Core())
}

func nameOf(info fi.Info) string { return info.Provider + " on " + info.Domain }

// hasHardware reports whether sysfs shows a device of a preferred provider.
func hasHardware(sysfs fs.FS) bool {
	if slingshot, _ := fs.ReadDir(sysfs, "class/cxi"); len(slingshot) > 0 {
		return true
	}
	devices, _ := fs.ReadDir(sysfs, "class/infiniband")
	return slices.ContainsFunc(devices, func(device fs.DirEntry) bool {
		driver, _ := fs.ReadLink(sysfs, path.Join("class/infiniband", device.Name(), "device/driver"))
		return path.Base(driver) == "efa" || path.Base(driver) == "hfi1"
	})
}

// chooseProvider returns the entries of the first preferred provider, or unless auto is set, of the first of all.
func chooseProvider(all []fi.Info, asked string, auto bool) ([]fi.Info, error) {
	first := slices.IndexFunc(all, preferred)
	switch {
	case len(all) == 0:
		return nil, noProvider(asked)
	case first < 0 && auto:
		return nil, fmt.Errorf("libfabric offers %s, which is used only with transports=ofi", all[0].Provider)
	}
	provider := all[max(first, 0)].Provider
	return slices.DeleteFunc(slices.Clone(all), func(info fi.Info) bool { return info.Provider != provider }), nil
}

func noProvider(asked string) error {
	text := "libfabric has no provider with reliable datagrams and RMA"
	if asked != "" {
		text += fmt.Sprintf("; %s is %q", config.OFIProvider.Name(), asked)
	}
	if filter := os.Getenv("FI_PROVIDER"); filter != "" {
		text += fmt.Sprintf("; FI_PROVIDER is %q", filter)
	}
	return errors.New(text)
}

// A place is what a rank's domain depends on.
type place struct {
	domains    string // the setting
	localRank  int
	oneMachine bool
}

// chooseDomain picks one of a provider's entries, and says why.
func chooseDomain(entries []fi.Info, at place) (info fi.Info, why string, err error) {
	entries = slices.Clone(entries)
	slices.SortStableFunc(entries, func(a, b fi.Info) int { return cmp.Compare(at.penalty(a), at.penalty(b)) })
	var domains []string
	for _, entry := range entries {
		if !slices.Contains(domains, entry.Domain) {
			domains = append(domains, entry.Domain)
		}
	}
	candidates := domains
	switch {
	case at.domains != "":
		candidates, why = strings.Split(at.domains, ","), config.OFIDomain.Name()+" names it"
	case entries[0].IP.IsLoopback() && at.oneMachine:
		candidates, why = domains[:1], "the job is on one machine"
	case entries[0].IP.IsValid() || len(domains) == 1: // different interfaces may be on different networks
		candidates, why = domains[:1], "it is the first that libfabric offers"
	default:
		why = fmt.Sprintf("the host's ranks take its %d devices in turn", len(domains))
	}
	name := strings.TrimSpace(candidates[at.localRank%len(candidates)])
	if i := slices.IndexFunc(entries, func(entry fi.Info) bool { return entry.Domain == name }); i >= 0 {
		return entries[i], why, nil
	}
	return fi.Info{}, "", fmt.Errorf("%s has %q, but the domains of %s are %s",
		config.OFIDomain.Name(), name, entries[0].Provider, strings.Join(domains, ", "))
}

// penalty orders the entries that have IP addresses. A job on one machine listens on loopback, and no other can use that.
func (at place) penalty(info fi.Info) (n int) {
	if info.IP.IsLoopback() != at.oneMachine {
		n += 4
	}
	if info.IP.IsLinkLocalUnicast() {
		n += 2
	}
	if info.IP.Is6() {
		n++
	}
	return n
}
