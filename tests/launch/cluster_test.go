package launch

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/farside/farside/internal/testing/rig"
)

// cluster is two hosts, a and b, made of namespaces and joined by a veth pair. They share the file system.
// Each also has a container bridge, and the two bridges have the same address.
type cluster struct {
	t       *testing.T
	dir     string
	holders map[string]string // the process that keeps each host's namespaces alive
}

var clusterHosts = []string{"a", "b"}

func newCluster(t *testing.T, rigName string, tools ...string) *cluster {
	rig.OnRequest(t, rigName)
	needRoot(t, rigName)
	for _, tool := range append(tools, "ip", "unshare", "nsenter") {
		_, err := exec.LookPath(tool)
		rig.Need(t, rigName, err)
	}
	t.Parallel()
	c := &cluster{t: t, dir: t.TempDir(), holders: map[string]string{}}
	hosts := writeFile(t, c.dir, "hosts", "127.0.0.1 localhost\n10.77.0.1 a\n10.77.0.2 b\n")
	for _, host := range clusterHosts {
		holder := command(t, "unshare", "--net", "--uts", "--mount", sh(`set -e; hostname $0; mount --bind $1 /etc/hosts
			mount -t tmpfs none /run; mkdir /run/sshd; ip link set lo up
			ip link add docker0 type veth peer name container; ip addr add 172.17.0.1/16 dev docker0
			ip link set docker0 up; ip link set container up
			echo ready 0 $$; exec sleep 3600`), host, hosts)
		c.holders[host] = strconv.Itoa(holder.ready(1)[0])
	}
	c.on(t, "a", "ip", "link", "add", "eth0", "type", "veth", "peer", "name", "eth0", "netns", c.holders["b"]).expect(0)
	for i, host := range clusterHosts {
		c.on(t, host, sh(fmt.Sprintf("ip addr add 10.77.0.%d/24 dev eth0 && ip link set eth0 up", i+1))).expect(0)
	}
	return c
}

// on is a command on one of the hosts.
func (c *cluster) on(t testing.TB, host string, parts ...any) *process {
	return command(t, "nsenter", "--target", c.holders[host], "--net", "--uts", "--mount", "env", "-C", c.dir, words(parts...)).
		with("PATH="+c.dir+":"+os.Getenv("PATH"), "SLURM_CONF="+filepath.Join(c.dir, "slurm.conf"))
}

// serve starts a daemon, whose log is shown if the test fails.
func (c *cluster) serve(host string, parts ...any) *process {
	p := c.on(c.t, host, parts...).start()
	c.t.Cleanup(func() {
		if c.t.Failed() {
			c.t.Logf("%s on %s:\n%s", parts[0], host, p.transcript())
		}
	})
	return p
}

// withSSH starts an sshd on both hosts, and puts an ssh that trusts them first in PATH.
func (c *cluster) withSSH() *cluster {
	t, key := c.t, filepath.Join(c.dir, "key")
	command(t, "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key).expect(0)
	server := writeFile(t, c.dir, "sshd_config", fmt.Sprintf(
		"HostKey %s\nAuthorizedKeysFile %[1]s.pub\nStrictModes no\nPidFile none\nClientAliveInterval 5\nAcceptEnv FARSIDE_TEST_MARK\n", key))
	client := writeFile(t, c.dir, "ssh_config", fmt.Sprintf(
		"IdentityFile %s\nUserKnownHostsFile %s/known_hosts\nStrictHostKeyChecking accept-new\nLogLevel ERROR\nSendEnv FARSIDE_TEST_MARK\n", key, c.dir))
	ssh, _ := exec.LookPath("ssh")
	command(t, sh(`printf '#!/bin/sh\nexec %s -F %s "$@"\n' "$0" "$1" >ssh && chmod +x ssh`), ssh, client).in(c.dir).expect(0)
	for _, host := range clusterHosts {
		sshd := c.on(t, host, "/usr/sbin/sshd", "-D", "-e", "-f", server)
		sshd.WaitDelay = time.Millisecond // a session that was cut off keeps the log open until it gives its client up
		sshd.start().await("sshd", func() bool { return strings.Contains(sshd.stderr.String(), "Server listening") })
	}
	return c
}

// withSlurm starts a controller on a, and a node of four CPUs on each host.
func (c *cluster) withSlurm() *cluster {
	t := c.t
	writeFile(t, c.dir, "slurm.conf", strings.ReplaceAll(`ClusterName=test
SlurmctldHost=a
SlurmUser=root
AuthInfo=socket=DIR/munge.socket
StateSaveLocation=DIR/state
SlurmdSpoolDir=DIR/spool-%n
SlurmctldPidFile=DIR/slurmctld.pid
SlurmdPidFile=DIR/slurmd-%n.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SlurmdParameters=config_overrides
SchedulerParameters=sched_min_interval=0,batch_sched_delay=0
TmpFS=/run
MailProg=/bin/true
ReturnToService=2
KillWait=1
NodeName=a,b CPUs=4
PartitionName=all Nodes=a,b Default=YES State=UP OverSubscribe=FORCE:8
`, "DIR", c.dir))
	command(t, sh(`head -c 64 /dev/urandom >munge.key && chmod 600 munge.key`)).in(c.dir).expect(0)
	munge := c.on(t, "a", "munged", "--foreground", "--force", "--key-file=munge.key", "--socket="+c.dir+"/munge.socket",
		"--pid-file="+c.dir+"/munge.pid", "--seed-file="+c.dir+"/munge.seed").start()
	munge.await("munged", func() bool { _, err := os.Stat(c.dir + "/munge.socket"); return err == nil })
	controller := c.serve("a", "slurmctld", "-D")
	for _, host := range clusterHosts {
		c.serve(host, "slurmd", "-D")
	}
	controller.await("both nodes", func() bool {
		sinfo := c.on(t, "a", "sinfo", "--noheader", "--format=%T %D").start()
		return sinfo.wait() == 0 && sinfo.stdout.String() == "idle 2\n"
	})
	return c
}

func (p *process) in(dir string) *process {
	p.Dir = dir
	return p
}
