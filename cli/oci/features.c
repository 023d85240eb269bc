/* `features` and `spec`: what a bundle may ask for, and a bundle to start from. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/globals.h"
#include "cli/oci/bundle.h"
#include "cli/oci/commands.h"
#include "cli/oci/namespaces.h"
#include "platform/base/host.h"

#define CONFIG_MODE 0666

/* With ' for ", to be legible. */
static const char features[] = "{'ociVersionMin':'1.0.0','ociVersionMax':'" OCI_VERSION "',"
			       "'hooks':['prestart','createRuntime','poststart','poststop'],"
			       "'linux':{'cgroup':{'v1':true,'v2':true,'systemd':true,'systemdUser':true,'rdma':false},"
			       "'seccomp':{'enabled':true,'archs':['SCMP_ARCH_X86_64']},"
			       "'apparmor':{'enabled':true},'selinux':{'enabled':true},'intelRdt':{'enabled':false},"
			       "'mountExtensions':{'idmap':{'enabled':false}}},"
			       "'annotations':{'dev.kordon.version':'" PACKAGE_VERSION "'}}";

#define USUAL_CAPABILITIES "['CAP_AUDIT_WRITE','CAP_KILL','CAP_NET_BIND_SERVICE']"

static const char example[] =
	"{'ociVersion':'" OCI_VERSION "',"
	"'process':{'terminal':true,'user':{'uid':0,'gid':0},'args':['sh'],"
	"'env':['PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin','TERM=xterm'],'cwd':'/',"
	"'capabilities':{'bounding':" USUAL_CAPABILITIES ",'effective':" USUAL_CAPABILITIES
	",'permitted':" USUAL_CAPABILITIES "},"
	"'rlimits':[{'type':'RLIMIT_NOFILE','hard':1024,'soft':1024}],'noNewPrivileges':true},"
	"'root':{'path':'rootfs','readonly':true},'hostname':'kordon',"
	"'mounts':[{'destination':'/proc','type':'proc','source':'proc'},"
	"{'destination':'/dev','type':'tmpfs','source':'tmpfs','options':['nosuid','mode=755','size=65536k']},"
	"{'destination':'/dev/pts','type':'devpts','source':'devpts',"
	"'options':['nosuid','noexec','newinstance','ptmxmode=0666','mode=0620']},"
	"{'destination':'/dev/shm','type':'tmpfs','source':'shm',"
	"'options':['nosuid','noexec','nodev','mode=1777','size=65536k']},"
	"{'destination':'/dev/mqueue','type':'mqueue','source':'mqueue','options':['nosuid','noexec','nodev']},"
	"{'destination':'/sys','type':'sysfs','source':'sysfs','options':['nosuid','noexec','nodev','ro']}],"
	"'linux':{'resources':{'devices':[{'allow':false,'access':'rwm'}]},"
	"'namespaces':[{'type':'pid'},{'type':'network'},{'type':'ipc'},{'type':'uts'},{'type':'mount'}],"
	"'maskedPaths':['/proc/acpi','/proc/kcore','/proc/keys','/proc/timer_list','/proc/scsi','/sys/firmware'],"
	"'readonlyPaths':['/proc/bus','/proc/fs','/proc/irq','/proc/sys','/proc/sysrq-trigger']}}";

static struct json_object *parse_legible(const char *legible)
{
	char *text = format_string("%s", legible);
	for (char *quote = text; (quote = strchr(quote, '\''));)
		*quote = '"';
	return field_parse(text, strlen(text), "a built-in text").value;
}

int features_command(UNUSED int argc, char **argv)
{
	static const struct syntax syntax = { "", "Prints what a bundle may ask for, as JSON.", NULL, 0, 0 };
	oci_begin(argv, &syntax);
	struct json_object *all = parse_legible(features), *platform = put_object(all, "linux");
	put_strings(all, "mountOptions", known_mount_options());
	put_strings(platform, "namespaces", known_namespaces());
	put_strings(platform, "capabilities", known_capabilities());
	put_strings(put_object(platform, "seccomp"), "actions", known_seccomp_actions());
	put_strings(put_object(platform, "seccomp"), "operators", known_seccomp_operators());
	puts(json_text(all, true));
	return EXIT_SUCCESS;
}

static void make_rootless(struct json_object *platform)
{
	static const char mapping[] = "{'of':[{'containerID':0,'hostID':%u,'size':1}]}";
	json_object_object_del(platform, "resources");
	json_object_array_add(json_object_object_get(platform, "namespaces"), parse_legible("{'type':'user'}"));
	json_object_object_add(platform, "uidMappings",
			       json_object_object_get(parse_legible(format_string(mapping, geteuid())), "of"));
	json_object_object_add(platform, "gidMappings",
			       json_object_object_get(parse_legible(format_string(mapping, getegid())), "of"));
}

int spec_command(UNUSED int argc, char **argv)
{
	static const char *bundle = ".";
	static const struct flag flags[] = {
		{ "bundle", 'b', FLAG_VALUE, "DIR", "where to write it; default: this folder", .value = &bundle },
		{ 0 },
	};
	static const struct syntax syntax = {
		"", "Writes a config.json to start from. With --rootless it maps you to the container's root.", flags,
		0, 0
	};
	oci_begin(argv, &syntax);
	struct json_object *config = parse_legible(example);
	if (is_listed(globals.rootless, "true"))
		make_rootless(put_object(config, "linux"));

	const char *file = format_string("%s/config.json", bundle),
		   *text = format_string("%s\n", json_text(config, true));
	AUTO_CLOSE int fd = open(file, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, CONFIG_MODE);
	if (fd < 0 && errno == EEXIST)
		die("%s exists; remove it first", file);
	if (fd < 0 || !write_all(fd, text, strlen(text)))
		die("cannot write %s: %m", file);
	return EXIT_SUCCESS;
}
