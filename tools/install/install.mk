# `make install`, `make uninstall` and `make deb`. docs/install.md describes them.

PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
# The project has no address, and the field needs one; this domain is reserved to be none.
DEB_MAINTAINER ?= The crcfs project <crcfs@project.invalid>

VERSION := $(shell sed -n 's/^.define CRCFS_VERSION "\(.*\)"/\1/p' common/util.h)
DEB_VERSION ?= $(VERSION)

NAMES := $(notdir $(PROGRAMS))
MAN_PAGES := $(NAMES:%=$(BUILD)/man/%.1)
LIBRARY_PAGE := $(BUILD)/man/libcrcfs.3
MANUAL := README.md $(wildcard docs/*.md docs/*/*.md docs/*.svg docs/*/*.svg docs/*/*.png)
UNITS := crcfs-scrub@.service crcfs-scrub@.timer

bin_dir = $(DESTDIR)$(PREFIX)/bin
man_dir = $(DESTDIR)$(PREFIX)/share/man/man1
man3_dir = $(DESTDIR)$(PREFIX)/share/man/man3
lib_dir = $(DESTDIR)$(LIBDIR)
include_dir = $(DESTDIR)$(PREFIX)/include
doc_dir = $(DESTDIR)$(PREFIX)/share/doc/crcfs
data_dir = $(DESTDIR)$(PREFIX)/share/crcfs
unit_dir = $(DESTDIR)$(PREFIX)/lib/systemd/system
completion_dir = $(DESTDIR)$(PREFIX)/share/bash-completion/completions

# The prefix is written into the service, where these would need three kinds of escaping.
check_path = @case '$($(1))' in [!/]* | *[!-/._+@[:alnum:]]*) \
	echo '$(1)=$($(1)): give an absolute path of letters, digits and -._+@' >&2; exit 2;; esac

# The loader finds a library under /usr by its cache, which only root can renew.
renew_cache = $(if $(DESTDIR),,$(if $(filter /usr/%,$(LIBDIR)),[ "$$(id -u)" != 0 ] || /sbin/ldconfig))

.PHONY: man install uninstall deb

man: $(MAN_PAGES) $(LIBRARY_PAGE)

# Made by whoever builds, who could not clean or rewrite it if `sudo make install` had made it.
all: | $(BUILD)/man
$(BUILD)/man:
	@mkdir -p $@

# The date of the release, not of the build, so that the same source gives the same package.
SOURCE_DATE_EPOCH ?= $(shell git log -1 --format=%ct 2>/dev/null || stat -c %Y Makefile)

$(BUILD)/man/%: docs/%.md | $(BUILD)/man $(filter setup,$(MAKECMDGOALS))
	@$(RM) $@
	lowdown -s -t man --out-no-smarty -M source='crcfs $(VERSION)' \
		-M date=$$(date -u -d @$(SOURCE_DATE_EPOCH) +%F) -o $@ $<

install: all man
	$(call check_path,PREFIX)
	$(call check_path,LIBDIR)
	install -D -t '$(bin_dir)' $(PROGRAMS)
	install -D -m 644 -t '$(man_dir)' $(MAN_PAGES)
	for file in $(MANUAL); do install -D -m 644 $$file '$(doc_dir)'/$$file || exit; done
	install -D tools/slurm/scrub.sh '$(data_dir)/slurm-scrub.sh'
	install -D -m 644 -t '$(unit_dir)' $(UNITS:%=tools/install/%)
	sed -i 's|@BINDIR@|$(PREFIX)/bin|' '$(unit_dir)/crcfs-scrub@.service'
	install -D -m 644 tools/install/completion.bash '$(completion_dir)/crcfs'
	for name in $(filter-out crcfs,$(NAMES)); do ln -sf crcfs '$(completion_dir)'/$$name; done
	install -D -m 644 -t '$(include_dir)' lib/crcfs.h
	install -D -m 644 -t '$(lib_dir)' $(SHARED_LIBRARY) $(STATIC_LIBRARY)
	ln -sf $(SONAME) '$(lib_dir)/libcrcfs.so'
	install -D -m 644 lib/crcfs.pc.in '$(lib_dir)/pkgconfig/crcfs.pc'
	sed -i 's|@PREFIX@|$(PREFIX)|; s|@LIBDIR@|$(LIBDIR)|; s|@VERSION@|$(VERSION)|' \
		'$(lib_dir)/pkgconfig/crcfs.pc'
	install -D -m 644 -t '$(man3_dir)' $(LIBRARY_PAGE)
	for name in $(PUBLIC_NAMES); do ln -sf libcrcfs.3 '$(man3_dir)'/$$name.3; done
	$(renew_cache)

# Directories that other software shares stay, even if they are empty.
uninstall:
	$(call check_path,PREFIX)
	$(call check_path,LIBDIR)
	$(RM) $(NAMES:%='$(bin_dir)/%') $(NAMES:%='$(man_dir)/%.1') $(UNITS:%='$(unit_dir)/%') \
		$(NAMES:%='$(completion_dir)/%')
	$(RM) '$(include_dir)/crcfs.h' $(foreach name,libcrcfs $(PUBLIC_NAMES),'$(man3_dir)/$(name).3') \
		$(foreach name,$(SONAME) libcrcfs.so libcrcfs.a pkgconfig/crcfs.pc,'$(lib_dir)/$(name)')
	$(RM) -r '$(doc_dir)' '$(data_dir)'
	$(renew_cache)

deb: all man
	$(RM) -r $(BUILD)/deb
	$(MAKE) install PREFIX=/usr LIBDIR=/usr/lib/$$(dpkg-architecture -qDEB_HOST_MULTIARCH) \
		DESTDIR=$(BUILD)/deb/debian/crcfs
	SOURCE_DATE_EPOCH=$(SOURCE_DATE_EPOCH) \
		tools/install/deb.sh $(BUILD) '$(DEB_VERSION)' '$(DEB_MAINTAINER)'
