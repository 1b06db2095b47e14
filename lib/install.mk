# make install, uninstall, dist and deb.

PREFIX ?= /usr/local
VERSION := $(shell sed -n 's/^\#define INGOT_VERSION "\(.*\)"/\1/p' lib/ingot/base.h)
# Whoever builds a package maintains it. Debian's own tools read the same two variables.
MAINTAINER ?= $(or $(DEBFULLNAME),$(shell id -un)) <$(or $(DEBEMAIL),$(shell id -un)@$(shell uname -n))>
ROOT = $(DESTDIR)$(PREFIX)
COMPLETIONS := share/bash-completion/completions
INSTALLED_PROGRAMS := $(PROGRAMS:%=ingot-%)
INSTALLED_HEADERS := $(patsubst lib/%,%,lib/ingot.h $(wildcard lib/ingot/*.h))
INSTALLED_PAGES := $(foreach page,$(notdir $(wildcard man/*.[137])),man$(subst .,,$(suffix $(page)))/$(page))

.PHONY: install uninstall dist deb

# The flags are those that --help lists. Anything else completes as a file name.
$(BUILD)/completions/%: $(BUILD)/bin/%
	@mkdir -p $(@D)
	@flags=$$($< --help | grep '^  -' | grep -oP '[ (]\K--?[a-z][a-z-]*' | sort -u | tr '\n' ' ') && \
	[ -n "$$flags" ] && printf '%s\n' \
		'_$(subst -,_,$*)() {' \
		"    [[ \$$2 != -* ]] || mapfile -t COMPREPLY < <(compgen -W '$$flags' -- \"\$$2\")" \
		'}' 'complete -o default -F _$(subst -,_,$*) $*' >$@

# The library is static, so what it needs goes in Libs.
install: all $(INSTALLED_PROGRAMS:%=$(BUILD)/completions/%)
	install -D -t "$(ROOT)/bin" $(INSTALLED_PROGRAMS:%=$(BUILD)/bin/%)
	install -D -m 644 -t "$(ROOT)/lib" $(BUILD)/libingot.a
	install -D -m 644 -t "$(ROOT)/$(COMPLETIONS)" $(INSTALLED_PROGRAMS:%=$(BUILD)/completions/%)
	install -D -m 644 LICENSE "$(ROOT)/share/doc/ingot/copyright"
	install -m 644 man/quantization.svg "$(ROOT)/share/doc/ingot"
	@for f in $(INSTALLED_HEADERS); do install -D -m 644 lib/$$f "$(ROOT)/include/$$f" || exit; done
	@for f in $(INSTALLED_PAGES); do install -D -m 644 man/$${f#*/} "$(ROOT)/share/man/$$f" || exit; done
	@printf '%s\n' 'prefix=$(PREFIX)' 'Name: ingot' 'Version: $(VERSION)' \
		'Description: Run, measure and quantize GGUF language models' \
		'Cflags: -I"$${prefix}/include"' 'Libs: -L"$${prefix}/lib" -lingot $(INGOT_LDLIBS)' | \
		install -D -m 644 /dev/stdin "$(ROOT)/lib/pkgconfig/ingot.pc"

uninstall:
	@for f in $(INSTALLED_PROGRAMS:%=bin/%) $(INSTALLED_PROGRAMS:%=$(COMPLETIONS)/%) \
		$(INSTALLED_HEADERS:%=include/%) $(INSTALLED_PAGES:%=share/man/%) \
		lib/libingot.a lib/pkgconfig/ingot.pc share/doc/ingot/copyright \
		share/doc/ingot/quantization.svg; do \
		rm -f "$(ROOT)/$$f" || exit; done
	@for d in include/ingot share/doc/ingot; do [ ! -d "$(ROOT)/$$d" ] || rmdir "$(ROOT)/$$d"; done

dist:
	@mkdir -p $(BUILD)
	@git diff --quiet HEAD || echo 'The tarball holds the last commit, without later changes.' >&2
	git archive --prefix=ingot-$(VERSION)/ -o $(BUILD)/ingot-$(VERSION).tar.gz HEAD

# dpkg-shlibdeps runs only beside a debian/control.
DEB := $(abspath $(BUILD))/deb
deb:
	rm -rf "$(DEB)"
	umask 022 && $(MAKE) install DESTDIR="$(DEB)/root" PREFIX=/usr
	strip "$(DEB)"/root/usr/bin/* && strip --strip-debug "$(DEB)/root/usr/lib/libingot.a"
	gzip -9nr "$(DEB)/root/usr/share/man"
	install -d "$(DEB)/debian" "$(DEB)/root/DEBIAN" && touch "$(DEB)/debian/control"
	@cd "$(DEB)" && needs=$$(dpkg-shlibdeps -O root/usr/bin/*) && printf '%s\n' \
		'Package: ingot' 'Version: $(VERSION)' "Architecture: $$(dpkg --print-architecture)" \
		'Maintainer: $(MAINTAINER)' 'Section: science' 'Priority: optional' \
		"Depends: $${needs#*=}" 'Recommends: ca-certificates' \
		'Description: run, measure and quantize GGUF language models' \
		' Small programs for shell pipelines, and the static C library under them.' \
		>root/DEBIAN/control
	dpkg-deb --root-owner-group --build "$(DEB)/root" $(BUILD)
