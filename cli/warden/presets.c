/* The hosts that package managers fetch from. docs/egress.md lists them too. */
#include <stdlib.h>

#include "cli/warden/rules.h"

static const struct {
	const char *name, *rules;
} presets[] = {
	{ "@apk", "dl-cdn.alpinelinux.org:80 dl-cdn.alpinelinux.org:443" },
	{ "@apt", "deb.debian.org:80 deb.debian.org:443 security.debian.org:80 security.debian.org:443 "
		  "archive.ubuntu.com:80 archive.ubuntu.com:443 *.archive.ubuntu.com:80 *.archive.ubuntu.com:443 "
		  "security.ubuntu.com:80 security.ubuntu.com:443" },
	{ "@conda", "conda.anaconda.org:443 repo.anaconda.com:443" },
	{ "@crates", "crates.io:443 index.crates.io:443 static.crates.io:443 static.rust-lang.org:443" },
	{ "@docker", "registry-1.docker.io:443 auth.docker.io:443 index.docker.io:443 "
		     "production.cloudflare.docker.com:443 production.cloudfront.docker.com:443" },
	{ "@github", "github.com:443 github.com:22 api.github.com:443 codeload.github.com:443 "
		     "*.githubusercontent.com:443" },
	{ "@gitlab", "gitlab.com:443 gitlab.com:22" },
	{ "@go", "proxy.golang.org:443 sum.golang.org:443" },
	{ "@maven", "repo.maven.apache.org:443 repo1.maven.org:443" },
	{ "@npm", "registry.npmjs.org:443 registry.yarnpkg.com:443" },
	{ "@pypi", "pypi.org:443 files.pythonhosted.org:443" },
	{ "@rubygems", "rubygems.org:443 index.rubygems.org:443" },
};

const char *preset_find(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(presets); i++)
		if (strcmp(name, presets[i].name) == 0)
			return presets[i].rules;
	return NULL;
}

char *preset_names(void)
{
	char *list = format_string("%s", presets[0].name);
	for (size_t i = 1; i < ARRAY_SIZE(presets); i++) {
		char *shorter = list;
		list = format_string("%s, %s", shorter, presets[i].name);
		free(shorter);
	}
	return list;
}
