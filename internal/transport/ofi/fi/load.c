//go:build cgo

// Loading libfabric and opening an endpoint, without a trace in the process. The caller makes one such call at a time.
#define _GNU_SOURCE
#include "shim.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// The newest interface whose behaviour was looked at. From it on, efa lets the device do RMA.
#define NEWEST (1 << 16 | 18)

#define EXPORTS(X) \
	X(uint32_t, version, (void)) \
	X(int, getinfo, (uint32_t, const char *, const char *, uint64_t, const struct fs_fi_info *, struct fs_fi_info **)) \
	X(void, freeinfo, (struct fs_fi_info *)) \
	X(struct fs_fi_info *, dupinfo, (const struct fs_fi_info *)) \
	X(int, fabric, (struct fs_fi_fabric_attr *, struct fs_fid_fabric **, void *)) \
	X(int, getparams, (void **, int *)) \
	X(void, freeparams, (void *)) \
	X(const char *, strerror, (int))
#define DEFINE(result, name, parameters) static result(*real_##name) parameters;
EXPORTS(DEFINE)

// Libraries that libfabric links, such as PSM's, take over SIGSEGV, SIGINT and SIGTERM as they load,
// and bind the calling thread to a CPU. Some providers do so as they open. All that is undone.
struct host {
	struct sigaction actions[SIGSYS + 1];
	cpu_set_t cpus;
	int has_cpus;
};

static void save(struct host *h) {
	memset(h, 0, sizeof *h);
	for (int s = 1; s <= SIGSYS; s++)
		sigaction(s, NULL, &h->actions[s]);
	h->has_cpus = sched_getaffinity(0, sizeof h->cpus, &h->cpus) == 0;
}

static struct link_map *object_of(void *code) {
	Dl_info info;
	struct link_map *object;
	return dladdr1(code, &info, (void **)&object, RTLD_DL_LINKMAP) ? object : NULL;
}

// is_programs tells what another thread has set meanwhile from what a library has. All that Go sets has SA_ONSTACK.
// Farside's C library gives that flag to every handler, so a handler must also be Go's or the executable's, which has no name.
static int is_programs(const struct sigaction *action) {
	if (!(action->sa_flags & SA_ONSTACK))
		return 0;
	struct link_map *object = object_of(action->sa_handler);
	return !object || !*object->l_name || object == object_of(is_programs);
}

static void restore(const struct host *h) {
	struct host now;
	save(&now);
	for (int s = 1; s <= SIGSYS; s++)
		if (now.actions[s].sa_handler != h->actions[s].sa_handler && !is_programs(&now.actions[s]))
			sigaction(s, &h->actions[s], NULL);
	if (h->has_cpus && !CPU_EQUAL(&now.cpus, &h->cpus))
		sched_setaffinity(0, sizeof h->cpus, &h->cpus);
}

static int is(const char *variable, const char *value) {
	const char *found = getenv(variable);
	return found && strcmp(found, value) == 0;
}

static int load(int *cached) {
	static const char name[] = "libfabric.so.1", count[] = "FI_MR_CACHE_MAX_COUNT";
	void *library = dlopen(name, RTLD_NOW | RTLD_LOCAL | RTLD_NOLOAD);
	int first = !library;
	if (first && !(library = dlopen(name, RTLD_NOW | RTLD_LOCAL)))
		return -1;
#define FIND(result, name, parameters) \
	if (!(real_##name = dlsym(library, "fi_" #name))) \
		return -1;
	EXPORTS(FIND)

	// libfabric's cache learns of released memory from the C library, which Go does not call. So it would
	// hand out registrations of pages that are gone. Only a variable turns it off, read once, by the first call.
	int ours = first && !getenv(count) && setenv(count, "0", 0) == 0, n;
	void *parameters;
	if (real_getparams(&parameters, &n) == 0)
		real_freeparams(parameters);
	*cached = !is(count, "0") && !is("FI_MR_CACHE_MONITOR", "disabled");
	if (ours)
		unsetenv(count);
	return 0;
}

int fs_ofi_load(uint32_t *version, int *cached, char *why, size_t n) {
	struct host h;
	save(&h);
	int result = load(cached);
	if (result == 0) {
		*version = real_version();
	} else {
		const char *cause = dlerror();
		snprintf(why, n, "%s", cause ? cause : "libfabric.so.1 cannot be loaded");
	}
	restore(&h);
	return result;
}

const char *fs_ofi_strerror(int code) { return real_strerror(code); }

void fs_ofi_freeinfo(struct fs_fi_info *list) { real_freeinfo(list); }

// The hints ask for no order of any kind, and offer every mode of registration but raw keys.
int fs_ofi_getinfo(const char *provider, struct fs_fi_info **list) {
	struct fs_fi_info *hints = real_dupinfo(NULL);
	if (!hints)
		return -ENOMEM;
	hints->caps = FS_MSG | FS_RMA; // FI_REMOTE_COMM would hide loopback
	hints->mode = FS_CONTEXT | FS_CONTEXT2;
	hints->ep_attr->type = FS_EP_RDM;
	hints->tx_attr->op_flags = FS_DELIVERY_COMPLETE;
	hints->domain_attr->threading = FS_THREAD_DOMAIN;
	hints->domain_attr->resource_mgmt = FS_RM_ENABLED;
	hints->domain_attr->mr_mode = FS_MR_LOCAL | FS_MR_VIRT_ADDR | FS_MR_ALLOCATED | FS_MR_PROV_KEY | FS_MR_ENDPOINT;
	hints->domain_attr->data_progress = FS_PROGRESS_MANUAL;
	if (*provider)
		hints->fabric_attr->prov_name = strdup(provider);
	struct host h;
	save(&h);
	int result = real_getinfo(real_version() < NEWEST ? real_version() : NEWEST, NULL, NULL, 0, hints, list);
	restore(&h);
	real_freeinfo(hints);
	return result;
}

#define STEP(name, call) \
	if (e->step = name, result = call) \
	return result

static int open_all(struct fs_ofi *e, struct fs_fi_info *info, size_t completions, int wait) {
	struct fs_fi_av_attr av = {.type = info->domain_attr->av_type ? info->domain_attr->av_type : FS_AV_TABLE};
	struct fs_fi_cq_attr cq = {.size = completions, .format = FS_CQ_FORMAT_MSG, .wait_obj = wait ? FS_WAIT_FD : FS_WAIT_NONE};
	int result;
	info->tx_attr->op_flags = 0; // only writes wait for delivery, and they say so
	e->wait_fd = -1;
	STEP("fi_fabric", real_fabric(info->fabric_attr, &e->fabric, NULL));
	STEP("fi_domain", e->fabric->ops->domain(e->fabric, info, &e->domain, NULL));
	STEP("fi_av_open", e->domain->ops->av_open(e->domain, &av, &e->av, NULL));
	STEP("fi_cq_open", e->domain->ops->cq_open(e->domain, &cq, &e->cq, NULL));
	STEP("fi_endpoint", e->domain->ops->endpoint(e->domain, info, &e->ep, NULL));
	struct fs_fid *ep = &e->ep->fid;
	STEP("fi_ep_bind", ep->ops->bind(ep, &e->av->fid, 0));
	STEP("fi_ep_bind", ep->ops->bind(ep, &e->cq->fid, FS_SEND | FS_RECV));
	STEP("fi_enable", ep->ops->control(ep, FS_ENABLE, NULL));
	if (wait && e->cq->fid.ops->control(&e->cq->fid, FS_GETWAIT, &e->wait_fd) != 0)
		e->wait_fd = -1;
	return 0;
}

int fs_ofi_open(struct fs_ofi *e, struct fs_fi_info *info, size_t completions, int wait) {
	struct host h;
	save(&h);
	int result = open_all(e, info, completions, wait);
	if (result)
		fs_ofi_close(e);
	restore(&h);
	return result;
}

// Every object starts with its fid.
static int shut(void *object, int earlier) {
	struct fs_fid *fid = object;
	int result = fid ? fid->ops->close(fid) : 0;
	return earlier ? earlier : result;
}

int fs_ofi_halt(struct fs_ofi *e) {
	int result = shut(e->ep, 0);
	e->ep = NULL;
	return result;
}

int fs_ofi_close(struct fs_ofi *e) {
	int result = fs_ofi_halt(e);
	result = shut(e->av, result);
	result = shut(e->cq, result);
	result = shut(e->domain, result);
	result = shut(e->fabric, result);
	*e = (struct fs_ofi){.wait_fd = -1, .step = e->step};
	return result;
}
