package bootstrap

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"os"
	"strings"

	"github.com/farside/farside/internal/bootstrap/rendezvous"
	"github.com/farside/farside/internal/config"
)

// envJobIndex numbers the pods of a Kubernetes indexed Job. No variable gives their count.
const envJobIndex = "JOB_COMPLETION_INDEX"

// indexedJobPort is where the first pod awaits the others. A pod has its ports to itself.
const indexedJobPort = "7457"

// joinIndexedJob makes a rank of each pod. Unless the user says where, they meet at the first pod's name in DNS.
func (d discovery) joinIndexedJob() (*Session, error) {
	env, where := d.env, config.Rendezvous.Get(d.settings)
	if env(envSize) == "" {
		const remedy = "set FARSIDE_SIZE to the Job's completions"
		if where != "" || env(rendezvous.EnvSecret) != "" {
			return nil, fmt.Errorf("this pod is one of a Kubernetes indexed Job, whose size Kubernetes does not tell: %s", remedy)
		}
		// Such a Job may just as well be a set of independent tasks.
		fmt.Fprintf(os.Stderr, "farside: warning: this pod of a Kubernetes indexed Job runs as a job of one rank: %s, or to 1\n", remedy)
		return newSession(0, 1, singleton{}), nil
	}
	if env(envSize) == "1" {
		return newSession(0, 1, singleton{}), nil
	}
	rank, size, err := env.identity(envJobIndex, envSize)
	if err != nil {
		return nil, err
	}
	host, _ := os.Hostname()
	if where == "" && !strings.Contains(host, ".") {
		ctx, cancel := context.WithTimeout(context.Background(), config.StartTimeout.Get(d.settings))
		defer cancel()
		// The kubelet writes the pod's full name to /etc/hosts, which only Go's own resolver consults for this.
		if full, err := (&net.Resolver{PreferGo: true}).LookupCNAME(ctx, host); err == nil {
			host = strings.TrimSuffix(full, ".")
		}
	}
	job, domain := splitPodName(host, rank)
	plan := env.plan(rank, size, cmp.Or(env(envJobID), job), false)
	if where == "" {
		if job == "" || domain == "" {
			return nil, fmt.Errorf("the pods of this Kubernetes indexed Job cannot find the first by name, since %q is not JOB-%d.SUBDOMAIN: "+
				"give them the subdomain of a headless Service, or set FARSIDE_RENDEZVOUS", host, rank)
		}
		plan.Where = net.JoinHostPort(job+"-0."+domain, indexedJobPort)
	}
	return newSession(rank, size, &rendezvousLauncher{plan: plan}), nil
}

// splitPodName takes JOB-INDEX.DOMAIN apart. The job is empty if the name has another form, as on the host's network.
func splitPodName(name string, index int) (job, domain string) {
	label, domain, _ := strings.Cut(name, ".")
	job, ok := strings.CutSuffix(label, fmt.Sprint("-", index))
	if !ok {
		return "", ""
	}
	return job, domain
}
