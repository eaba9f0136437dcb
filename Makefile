# CMake compiles the C++ and tracks its headers; PGXS links the library and installs everything.
PG_CONFIG ?= pg_config
BUILD ?= build
CMAKE_FLAGS ?=
JOBS ?= $(shell nproc)

MODULE_big = pgexact
EXTENSION = pgexact pgexact_vector
version := $(shell sed -n "s/^default_version = '\(.*\)'/\1/p" pgexact.control)
DATA = $(wildcard sql/extension/*--*.sql)
DATA_built = $(EXTENSION:%=$(BUILD)/%--$(version).sql)
SHLIB_LINK = @$(BUILD)/link.flags -Wl,--version-script=src/extension/exports.map -lstdc++ -lm
EXTRA_CLEAN = $(BUILD)

REGRESS = $(basename $(notdir $(sort $(wildcard sql/*.sql))))
REGRESS_OPTS = --load-extension=pgexact --outputdir=$(TEST_OUTPUT)
ISOLATION = $(basename $(notdir $(sort $(wildcard test/isolation/specs/*.spec))))
ISOLATION_OPTS = $(REGRESS_OPTS) --inputdir=test/isolation
TEST_OUTPUT ?= .

override with_llvm = no
PGXS := $(shell $(PG_CONFIG) --pgxs)
ifeq ($(wildcard $(PGXS)),)
$(error PGXS was not found: install PostgreSQL's server development files, or set PG_CONFIG)
endif
include $(PGXS)

# This make compiles nothing, and the server's own flags may be for another compiler.
override CFLAGS = -fPIC

all: compile
$(shlib): compile

compile:
	cmake -S . -B $(BUILD) -DPG_CONFIG='$(shell command -v $(PG_CONFIG))' \
	  -DCMAKE_CXX_COMPILER='$(shell command -v $(firstword $(CXX)))' $(CMAKE_FLAGS) --log-level=NOTICE
	MAKEFLAGS= cmake --build $(BUILD) --parallel $(JOBS)

# A fresh install checks the database, and then runs the first release's script and every update.
$(BUILD)/%--$(version).sql: sql/extension/before_install.sql $(DATA)
	$(MKDIR_P) $(BUILD)
	cat $< sql/extension/$*--0.1.0.sql $(sort $(wildcard sql/extension/$*--*--*.sql)) >$@

# The library looks for the worker beside itself. The link is for pgexact-worker --check.
install: install-worker
install-worker: compile
	$(MKDIR_P) '$(DESTDIR)$(pkglibdir)' '$(DESTDIR)$(bindir)'
	$(INSTALL_PROGRAM) $(BUILD)/pgexact-worker '$(DESTDIR)$(pkglibdir)/pgexact-worker'
	ln -sfr '$(DESTDIR)$(pkglibdir)/pgexact-worker' '$(DESTDIR)$(bindir)/'

uninstall: uninstall-worker
uninstall-worker:
	rm -f '$(DESTDIR)$(pkglibdir)/pgexact-worker' '$(DESTDIR)$(bindir)/pgexact-worker'

# The last commit, as PGXN takes it.
DIST_DIR ?= .
dist_name = pgexact-$(version)
dist:
	git archive --prefix=$(dist_name)/ --output='$(DIST_DIR)/$(dist_name).zip' HEAD

.PHONY: compile dist install-worker uninstall-worker
