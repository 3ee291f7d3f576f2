# make install     puts the command, the library and the manual under $(DESTDIR)$(PREFIX)
# make uninstall   takes them away again; databases stay
# make dist        writes build/tune-VERSION.tar.gz
# make wheel       writes the Python package, with the command and the library in it, to build/

PREFIX ?= /usr/local
VERSION := $(shell sed -n 's/.*define TUNE_VERSION "\(.*\)"/\1/p' runtime/tune.h)
TO = "$(DESTDIR)$(PREFIX)"

.PHONY: install uninstall dist wheel

build/package/%: runtime/package/%.in runtime/tune.h
	@mkdir -p $(@D)
	sed 's/@VERSION@/$(VERSION)/' $< > $@

build/package/tune.1: scripts/manual.sh build/tune
	@mkdir -p $(@D)
	$^ > $@

install: build/tune build/libtune.so.0 $(MPI_PROGRAM) \
    $(addprefix build/package/,tune.1 tune.pc tune-config.cmake tune-config-version.cmake)
	install -D -t $(TO)/bin build/tune $(MPI_PROGRAM)
	install -D build/libtune.so.0 $(TO)/lib/libtune.so.$(VERSION)
	ln -sf libtune.so.$(VERSION) $(TO)/lib/libtune.so.0
	ln -sf libtune.so.0 $(TO)/lib/libtune.so
	$(if $(LOCAL_SQLITE),install -D -t $(TO)/lib/tune $(LOCAL_SQLITE))
	install -D -m 644 -t $(TO)/include runtime/tune.h
	install -D -m 644 -t $(TO)/lib/pkgconfig build/package/tune.pc
	install -D -m 644 -t $(TO)/lib/cmake/tune build/package/*.cmake
	install -D -m 644 -t $(TO)/share/man/man1 build/package/tune.1
	install -D -m 644 runtime/package/completion.bash $(TO)/share/bash-completion/completions/tune
	install -D -m 644 -t $(TO)/share/doc/tune README.md
	install -D -m 644 -t $(TO)/share/doc/tune/docs docs/*
	-[ -n "$(DESTDIR)" ] || [ "$(PREFIX)" != /usr/local ] || ldconfig

uninstall:
	rm -f $(addprefix $(TO)/,bin/tune bin/tune-mpi include/tune.h lib/pkgconfig/tune.pc \
	    $(addprefix lib/libtune.so,.$(VERSION) .0) lib/libtune.so share/man/man1/tune.1 \
	    share/bash-completion/completions/tune)
	rm -rf $(TO)/lib/tune $(TO)/lib/cmake/tune $(TO)/share/doc/tune

dist:
	@mkdir -p build
	tar -czf build/tune-$(VERSION).tar.gz --transform 's,^,tune-$(VERSION)/,' --exclude __pycache__ \
	    --sort name --owner 0 --group 0 --numeric-owner Makefile README.md pyproject.toml .ci \
	    .clang-format .clang-tidy .gitignore .luacheckrc db docs runtime scripts spaces templates tests tuner

wheel:
	python3 -m pip wheel --no-deps --wheel-dir build .
