# The OCI runtime.
libcli_a_SOURCES += \
	cli/oci/bundle.c \
	cli/oci/cgroup.c \
	cli/oci/common.c \
	cli/oci/create.c \
	cli/oci/describe.c \
	cli/oci/exec.c \
	cli/oci/features.c \
	cli/oci/field.c \
	cli/oci/files.c \
	cli/oci/forward.c \
	cli/oci/hooks.c \
	cli/oci/inspect.c \
	cli/oci/lifecycle.c \
	cli/oci/monitor.c \
	cli/oci/mounts.c \
	cli/oci/names.c \
	cli/oci/namespaces.c \
	cli/oci/pod.c \
	cli/oci/process.c \
	cli/oci/relay.c \
	cli/oci/resources.c \
	cli/oci/seccomp.c \
	cli/oci/sockets.c \
	cli/oci/state.c \
	cli/oci/systemd.c \
	cli/oci/update.c

kordon_LDADD += $(SECCOMP_LIBS)
libsentry_a_SOURCES += net/resolver.c
