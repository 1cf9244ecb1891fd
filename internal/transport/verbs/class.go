//go:build cgo

package verbs

import (
	"errors"
	"fmt"

	"github.com/farside/farside/internal/config"
)

const (
	// losslessClass is DSCP 26 with ECN, which is what switches are usually set up to carry without loss, and UCX's default.
	losslessClass = 106

	fullMember = 0x8000 // the bit of a partition key without which two ports cannot talk
	defaultKey = 0xffff
)

// chooseClass settles the traffic class, the service level and the partition.
func (d *driver) chooseClass(s *config.Settings) (err error) {
	p := &d.port
	d.class.ServiceLevel = uint8(config.VerbsServiceLevel.Get(s))
	if class := config.VerbsTrafficClass.Get(s); class >= 0 {
		d.class.TrafficClass = uint8(class)
	} else if p.gid.RoCEv2 {
		// NVIDIA's drivers let an administrator set one for the port.
		if _, err := fmt.Sscanf(d.device.Attribute("tc/%d/traffic_class", p.number), "Global tclass=%d", &d.class.TrafficClass); err != nil {
			d.class.TrafficClass = losslessClass
		}
	}
	want := config.VerbsPKey.Get(s)
	if d.pkey = defaultKey; p.Ethernet { // which has no partitions
		return nil
	}
	d.class.PKeyIndex, d.pkey, err = choosePKey(p.PKeys, func(i int) uint16 { return d.device.PKey(p.number, i) }, want)
	return err
}

// choosePKey returns the first entry of a port's table that is for the wanted partition, or for any if that is 0.
// Full membership comes before limited.
func choosePKey(entries int, at func(int) uint16, want uint16) (index, key uint16, err error) {
	for i := range entries {
		switch found := at(i); {
		case found&^fullMember == 0 || want != 0 && found&^fullMember != want:
		case found&fullMember != 0:
			return uint16(i), found, nil
		case key == 0:
			index, key = uint16(i), found
		}
	}
	switch {
	case key != 0:
		return index, key, nil
	case want != 0:
		return 0, 0, fmt.Errorf("it is not in the partition %#x, which verbs.pkey asks for", want)
	}
	return 0, 0, errors.New("it is in no partition")
}
