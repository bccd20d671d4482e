# The whole build. Generated files go to build/, and the program is ./rewrite.

# One job for each core, unless -j is given. GNU make 4.3 hides an inherited -j from $(MAKEFLAGS).
ifeq ($(MAKELEVEL)$(filter -j%,$(MAKEFLAGS) $(shell echo "$$MAKEFLAGS")),0)
MAKEFLAGS += -j$(shell nproc)
endif

# Several goals are made one after another, each in parallel, so `make setup demo` and
# `make clean all` do what they say. The rest of the file is for one goal.
ifneq ($(word 2,$(MAKECMDGOALS)),)
.PHONY: $(MAKECMDGOALS) each-goal
$(sort $(MAKECMDGOALS)): each-goal
	@:
each-goal:
	@for goal in $(MAKECMDGOALS); do $(MAKE) --no-print-directory $$goal || exit; done
else

BUILD ?= build
PROGRAM ?= rewrite
CFLAGS ?= -O2 -g
# Contraction would round a * b + c differently from one machine to the next.
BASE_FLAGS := -std=c11 -D_GNU_SOURCE -ffp-contract=off -fno-math-errno -Iengine -I. -I$(BUILD)
# One set of objects serves the program and the shared library, which exports only rewrite.h.
BASE_FLAGS += -fPIC -fvisibility=hidden
# CI sets WERROR=-Werror. Elsewhere, a new compiler's new warning must not stop the build.
WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes $(WERROR)
# Programs link yajl statically, since each shared library adds to the time that they take to start.
LIBS := -lyajl_s -lsqlite3 -lm -ldl -pthread
SHARED_LIBS := $(LIBS:-lyajl_s=-lyajl)
# Where the compiler knows it. On x86 it would clear each node with `rep stos`, which is slow to start.
TUNING := $(shell $(CC) -mstringop-strategy=libcall -Werror -fsyntax-only -xc /dev/null 2>/dev/null && \
    echo -mstringop-strategy=libcall)
COMPILE = $(CC) $(BASE_FLAGS) $(TUNING) $(WARNINGS) $(CPPFLAGS) $(CFLAGS) -MMD -MP

# $(call show,VERB) before a command prints a short line in its place. V=1 prints the command.
SILENT := $(findstring s,$(firstword -$(MAKEFLAGS)))
show = $(if $(filter 1,$(V)),,@$(if $(SILENT),,printf '%-5s %s\n' $1 $(@:$(BUILD)/%=%);))

MAKEFLAGS += --no-builtin-rules
.DELETE_ON_ERROR:
.SECONDARY:
.PHONY: sanitize setup-tools setup-bench
.PHONY: all setup demo compare install uninstall deb test lint format clean

VERSION = $(shell sed -n 's/.*REWRITE_VERSION "\(.*\)"/\1/p' engine/rewrite.h)
# The number rises only when a program built against an earlier rewrite.h would no longer work.
SONAME := librewrite.so.0
LIBRARY := $(BUILD)/$(SONAME)

all: $(PROGRAM) $(LIBRARY) rules.db

# ---- The program and the library

MAINS := engine/command/main.c engine/tools/embed_rules.c
SOURCES := $(filter-out $(MAINS),$(sort $(shell find engine backend -name '*.c')))
PARSERS := $(patsubst %.y,$(BUILD)/%.c,$(wildcard grammar/*.y))
LEXERS := $(patsubst %.re,$(BUILD)/%.c,$(wildcard grammar/*.re))
OBJECTS := $(SOURCES:%.c=$(BUILD)/%.o) $(PARSERS:.c=.o) $(LEXERS:.c=.o) $(BUILD)/checker_hash.o
RULE_FILES := $(sort $(shell find rules -name '*.rules'))
ENGINE := $(BUILD)/librewrite.a
SHIPPED := $(BUILD)/shipped_rules.o

# lemon exits with a failure if the grammar has a conflict.
$(BUILD)/grammar/%.c: grammar/%.y
	@mkdir -p $(@D)
	$(call show,LEMON) lemon -d$(@D) $<

$(BUILD)/grammar/%.c: grammar/%.re
	@mkdir -p $(@D)
	$(call show,RE2C) re2c -W $(WERROR) --no-generation-date --no-version -o $@ $<

# The kernels' loops are worth vectorising at -O2. Nothing reads the floating-point flags.
$(foreach family,elementwise reductions products windows,$(BUILD)/engine/ops/$(family)/%.o) \
    $(BUILD)/engine/passes/protect/floats%o: BASE_FLAGS += -ftree-vectorize -fno-trapping-math

$(PARSERS:.c=.o): WARNINGS += -Wno-unused-parameter -Wno-unused-variable -Wno-missing-prototypes

$(BUILD)/%.o: %.c Makefile | $(PARSERS)
	@mkdir -p $(@D)
	$(call show,CC) $(COMPILE) -c -o $@ $<

$(BUILD)/%.o: $(BUILD)/%.c Makefile | $(PARSERS)
	$(call show,CC) $(COMPILE) -c -o $@ $<

# A stored verdict holds for one text of the checker. That takes in the whole engine, new folders
# too, but for the parts that cannot affect a verdict. The folders are listed to notice a deletion.
CHECKER_PATHS := $(sort $(shell find engine grammar \( -path engine/api -o -path engine/command \
    -o -path engine/python -o -path engine/equivalence -o -path engine/store -o -path engine/format -o -path engine/repair \
    -o -path engine/server \) -prune -o -type d -print -o -name '*.[chy]' -print -o -name '*.re' -print))

$(BUILD)/checker_hash.c: $(CHECKER_PATHS)
	@mkdir -p $(@D)
	$(call show,HASH) printf 'const char CHECKER_SOURCE_HASH[] = "%.16s";\n' \
	    "$$(sha256sum $(filter %.c %.h %.y %.re,$^) | sha256sum)" >$@

$(ENGINE): $(OBJECTS)
	@rm -f $@
	$(call show,AR) $(AR) qcs $@ $^

# The shipped rules are compiled once, here, so that the program starts without parsing them.
$(BUILD)/embed_rules: $(BUILD)/engine/tools/embed_rules.o $(ENGINE)
	$(call show,LINK) $(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(SHARED_LIBS)

$(BUILD)/shipped_rules.c: $(BUILD)/embed_rules $(RULE_FILES) $(shell find rules -type d)
	$(call show,EMBED) $(BUILD)/embed_rules rules $@

$(PROGRAM): $(BUILD)/engine/command/main.o $(SHIPPED) $(ENGINE)
	$(call show,LINK) $(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS)

$(LIBRARY): $(filter-out $(BUILD)/engine/command/% $(BUILD)/engine/server/%,$(OBJECTS)) $(SHIPPED)
	$(call show,LINK) $(CC) $(CFLAGS) $(LDFLAGS) -shared -Wl,-soname,$(SONAME),--no-undefined \
	    -o $@ $^ $(SHARED_LIBS)

# The database also holds the history of runs, so it is brought up to date and never made anew.
.PRECIOUS: rules.db
rules.db: $(PROGRAM)
	./$(PROGRAM) --compile rules --db $@
	@touch $@

demo: all
	./$(PROGRAM) examples/tiny_bert.onnx -o $(BUILD)/tiny_bert.onnx --db rules.db
	sqlite3 -box rules.db 'select * from fired'
	./$(PROGRAM) --run $(BUILD)/tiny_bert.onnx --db rules.db

# ---- Tests

# SKIPPED_UNIT_TESTS may hold names, such as prover_test.
UNIT_TESTS := $(filter-out $(addprefix %/,$(SKIPPED_UNIT_TESTS)), \
    $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/*_test.c)))
TEST_SUPPORT := $(BUILD)/libtests.a

$(TEST_SUPPORT): $(patsubst %.c,$(BUILD)/%.o,$(wildcard tests/support/*.c))
	@rm -f $@
	$(call show,AR) $(AR) qcs $@ $^

$(BUILD)/tests/%: $(BUILD)/tests/%.o $(TEST_SUPPORT) $(SHIPPED) $(ENGINE)
	$(call show,LINK) $(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS) -lcmocka

# This one sees no more than a user's program would.
$(BUILD)/tests/unit/api_test: $(BUILD)/tests/unit/api_test.o $(LIBRARY) | $(BUILD)/locales/de_DE
	$(call show,LINK) $(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ -Wl,-rpath,'$$ORIGIN/../..' -lm -pthread -lcmocka

$(BUILD)/locales/de_DE:
	@mkdir -p $(@D)
	$(call show,LOCALE) localedef -i de_DE -f ISO-8859-1 $(abspath $@)

$(BUILD)/tests/unit/api_faults_test: private LIBS += -Wl,--wrap=malloc,--wrap=free,--wrap=dlsym

CONFORMANCE := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/compare/conformance/*.c))

test: $(PROGRAM) $(LIBRARY) $(UNIT_TESTS) $(CONFORMANCE)
	@REWRITE=$(abspath $(PROGRAM)) BUILD=$(abspath $(BUILD)) \
	    tests/run.sh $(UNIT_TESTS) $(wildcard tests/cli/*_test.sh)

# Spoils each shipped rule in every small way. MUTANTS may hold `--every N` and names of rules.
.PHONY: mutants
mutants: $(BUILD)/tests/verdicts/mutants
	$< $(MUTANTS)

# Brings the count and the tables of docs/ops.md up to date.
.PHONY: ops-page
ops-page: $(PROGRAM) $(CONFORMANCE)
	tests/compare/conformance/debian.sh $(BUILD) $(abspath $(PROGRAM)) reference >$(BUILD)/node_tests.log
	$(BUILD)/tests/compare/conformance/ops_page docs/ops.md $(BUILD)/node_tests.log >$(BUILD)/ops.md
	cp $(BUILD)/ops.md docs/ops.md

.PHONY: rules-page
rules-page: $(PROGRAM)
	REWRITE=$(abspath $(PROGRAM)) tests/support/rules_page.sh >$(BUILD)/rules.md
	cp $(BUILD)/rules.md docs/rules.md

# LeakSanitizer crashes now and then on the thread-local storage of a library that was opened late, as
# Z3 is, unless it leaves that storage alone. Undefined behaviour traps, and is reported as an illegal
# instruction with its stack: UBSan's own messages make the program far slower to build and to start.
# ASan can pass on Z3's exceptions only if the C++ library is there from the start.
# Its exit status must be none that a test expects.
sanitize:
	ASAN_OPTIONS=intercept_tls_get_addr=0:handle_sigill=1:exitcode=99 \
	    $(MAKE) BUILD=$(BUILD)/asan PROGRAM=$(BUILD)/asan/rewrite LDFLAGS='-Wl,--no-as-needed -l:libstdc++.so.6' \
	    CFLAGS='-O1 -g1 -fsanitize=address,undefined -fsanitize-undefined-trap-on-error' test

# ---- Fuzzing: each target for FUZZ_SECONDS, under the sanitizers. It needs clang and libFuzzer.

FUZZ_SECONDS ?= 600
FUZZ_CC ?= clang
FUZZ_BUILD := $(BUILD)/fuzz
FUZZ_TARGETS := $(notdir $(basename $(wildcard tests/fuzz/*_fuzz.c)))
# The arenas poison their spare memory if they see gcc's macro.
FUZZ_FLAGS := -O1 -g -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all \
    -D__SANITIZE_ADDRESS__ -Wno-missing-field-initializers
SEEDS_binary_fuzz = $(wildcard /usr/share/libonnx-testdata/data/node/*/model.onnx)
SEEDS_text_fuzz = $(wildcard tests/graphs/corpus/*.onnxtxt)
SEEDS_rules_fuzz = $(RULE_FILES) $(wildcard tests/verdicts/corpus/*.rules)
SEEDS_format_fuzz = $(SEEDS_rules_fuzz)
SEEDS_server_fuzz = $(wildcard examples/*.rules rules/fuse/*.rules) tests/fuzz/session.jsonl

$(BUILD)/tests/fuzz/%: $(BUILD)/tests/fuzz/%.o $(SHIPPED) $(ENGINE)
	$(call show,LINK) $(CC) $(CFLAGS) -fsanitize=fuzzer -o $@ $^ $(LIBS)

fuzz: $(FUZZ_TARGETS:%=run-%)

fuzzers:
	$(MAKE) BUILD=$(FUZZ_BUILD) CC='$(FUZZ_CC)' CFLAGS='$(FUZZ_FLAGS)' \
	    $(FUZZ_TARGETS:%=$(FUZZ_BUILD)/tests/fuzz/%)

# Rule files are cut into their items, as small inputs run faster.
$(FUZZ_TARGETS:%=run-%): run-%: fuzzers
	@mkdir -p $(FUZZ_BUILD)/found/$*
	@n=0; for seed in $(SEEDS_$*); do to=$(FUZZ_BUILD)/found/$*/seed$$((n += 1)); case $$seed in \
	    *.rules) csplit -szf $$to- $$seed '/^$$/' '{*}' ;; *) cp $$seed $$to ;; esac; done
	$(FUZZ_BUILD)/tests/fuzz/$* -max_total_time=$(FUZZ_SECONDS) -max_len=8192 -timeout=20 \
	    -artifact_prefix=$(FUZZ_BUILD)/$*- -verbosity=0 -print_funcs=0 -print_final_stats=1 \
	    $(FUZZ_BUILD)/found/$*

.PHONY: fuzz fuzzers $(FUZZ_TARGETS:%=run-%)

# ---- Comparisons with other tools

VENV ?= $(BUILD)/venv

$(BUILD)/venv/bin/python: tests/compare/requirements.txt
	rm -rf $(BUILD)/venv
	python3 -m venv --copies $(BUILD)/venv
	$(BUILD)/venv/bin/pip install -q -r $<
	@touch $@

# The comparisons run side by side, and all run even if one fails. compare-NAME runs one of them.
COMPARISONS := $(patsubst tests/compare/%.py,compare-%,$(sort $(wildcard tests/compare/*.py)))
.PHONY: all-comparisons $(COMPARISONS)

compare: $(PROGRAM) $(CONFORMANCE) $(VENV)/bin/python
	@$(MAKE) --no-print-directory --keep-going --output-sync=target all-comparisons

all-comparisons: $(COMPARISONS)

$(COMPARISONS): compare-%: $(PROGRAM) $(CONFORMANCE) $(VENV)/bin/python
	@echo "== tests/compare/$*.py"
	@REWRITE=$(abspath $(PROGRAM)) BUILD=$(abspath $(BUILD)) $(VENV)/bin/python tests/compare/$*.py

# The peers get an environment of their own, unless VENV is given.
BENCH_VENV := $(if $(filter file,$(origin VENV)),$(BUILD)/bench/venv,$(VENV))
BENCHMARKS ?= side_by_side peers speed trained runtime proofs simulator

$(BUILD)/bench/venv/bin/python: tests/bench/requirements.txt
	rm -rf $(BUILD)/bench/venv
	python3 -m venv --copies $(BUILD)/bench/venv
	$(BUILD)/bench/venv/bin/pip install -q -r $<
	@touch $@

.PHONY: bench
bench: $(PROGRAM) package $(BENCH_VENV)/bin/python
	@status=0; for name in $(BENCHMARKS); do \
	    REWRITE=$(abspath $(PROGRAM)) PYTHONPATH=$(abspath $(BUILD))/python \
	        $(BENCH_VENV)/bin/python tests/bench/$$name.py || status=1; \
	done; exit $$status

# ---- Installing

PREFIX ?= /usr/local
INSTALLED_LIB = $(DESTDIR)$(PREFIX)/lib
# Each is SOURCE:DESTINATION.
INSTALLED_DATA = docs/rewrite.1:share/man/man1/rewrite.1 engine/rewrite.h:include/rewrite.h \
    engine/command/completion.bash:share/bash-completion/completions/rewrite \
    grammar/vim/syntax.vim:share/vim/vimfiles/syntax/rewrite.vim \
    grammar/vim/ftdetect.vim:share/vim/vimfiles/ftdetect/rewrite.vim \
    $(foreach file,$(wildcard README.md docs/*.md docs/*.png) $(shell find examples rules -type f), \
        $(file):share/doc/rewrite/$(file))

install: $(PROGRAM) $(LIBRARY)
	install -D -m 755 $(PROGRAM) "$(DESTDIR)$(PREFIX)/bin/rewrite"
	install -D -m 644 $(LIBRARY) "$(INSTALLED_LIB)/$(SONAME)"
	ln -sf $(SONAME) "$(INSTALLED_LIB)/librewrite.so"
	printf '%s\n' 'prefix=$(PREFIX)' '' 'Name: rewrite' 'Version: $(VERSION)' \
	    'Description: Verified graph rewriting for ONNX models' \
	    'Cflags: -I$${prefix}/include' 'Libs: -L$${prefix}/lib -lrewrite' | \
	    install -D -m 644 /dev/stdin "$(INSTALLED_LIB)/pkgconfig/rewrite.pc"
	@for pair in $(INSTALLED_DATA); do \
	    install -D -m 644 "$${pair%%:*}" "$(DESTDIR)$(PREFIX)/$${pair#*:}" || exit; \
	done

uninstall:
	rm -f "$(DESTDIR)$(PREFIX)/bin/rewrite" "$(INSTALLED_LIB)/$(SONAME)" \
	    "$(INSTALLED_LIB)/librewrite.so" "$(INSTALLED_LIB)/pkgconfig/rewrite.pc"
	@for pair in $(INSTALLED_DATA); do rm -f "$(DESTDIR)$(PREFIX)/$${pair#*:}"; done
	rm -rf "$(DESTDIR)$(PREFIX)/share/doc/rewrite"

DEB_ROOT = $(BUILD)/deb

# The program opens Z3 on first use, so no tool would find that it depends on it.
deb: $(PROGRAM) $(LIBRARY)
	rm -rf $(DEB_ROOT)
	$(MAKE) --no-print-directory install DESTDIR=$(DEB_ROOT) PREFIX=/usr
	strip --strip-unneeded $(DEB_ROOT)/usr/bin/rewrite $(DEB_ROOT)/usr/lib/$(SONAME)
	gzip -9n $(DEB_ROOT)/usr/share/man/man1/rewrite.1
	install -d $(DEB_ROOT)/DEBIAN
	echo 'activate-noawait ldconfig' >$(DEB_ROOT)/DEBIAN/triggers
	chmod -R u=rwX,go=rX,g-s $(DEB_ROOT)
	printf '%s\n' 'Package: rewrite' 'Version: $(VERSION)' 'Section: devel' 'Priority: optional' \
	    "Architecture: $$(dpkg --print-architecture)" 'Maintainer: The rewrite project' \
	    "Installed-Size: $$(du -sk $(DEB_ROOT)/usr | cut -f1)" \
	    "Depends: libc6 (>= $$(getconf GNU_LIBC_VERSION | cut -d' ' -f2)), libsqlite3-0 (>= 3.38), libyajl2, libz3-4" \
	    'Recommends: sqlite3' 'Description: verified graph rewriting for ONNX models' \
	    ' Checks rewrite rules, applies them to ONNX models, records what fired in SQLite,' \
	    ' and runs the result on an IPU simulator.' >$(DEB_ROOT)/DEBIAN/control
	dpkg-deb --root-owner-group --build $(DEB_ROOT) $(BUILD)

# ---- The Python package

# It can be imported from the folder above this one. pyproject.toml takes the two binaries from it.
PACKAGE := $(BUILD)/python/onnx_rewrite
PACKAGE_SOURCES := $(wildcard engine/python/onnx_rewrite/*.py)
WHEELS ?= $(BUILD)/wheels

.PHONY: package wheel
package: $(PACKAGE)/rewrite $(PACKAGE)/librewrite.so $(PACKAGE_SOURCES:engine/%=$(BUILD)/%)

$(PACKAGE)/%.py: engine/python/onnx_rewrite/%.py
	$(call show,COPY) install -D -m 644 $< $@

$(PACKAGE)/librewrite.so: $(LIBRARY)
	@mkdir -p $(@D)
	$(call show,STRIP) strip --strip-unneeded -o $@ $<

# Few systems besides Debian have a static yajl.
$(PACKAGE)/rewrite: $(BUILD)/engine/command/main.o $(SHIPPED) $(ENGINE)
	@mkdir -p $(@D)
	$(call show,LINK) $(CC) $(CFLAGS) $(LDFLAGS) -s -o $@ $^ $(SHARED_LIBS)

# auditwheel checks the wheel against the manylinux policy, and copies SQLite and yajl into it.
wheel: package $(VENV)/bin/python
	rm -rf $(BUILD)/plain-wheel
	REWRITE_BUILD=$(BUILD) $(VENV)/bin/python -m hatchling build -t wheel -d $(BUILD)/plain-wheel
	PATH="$(abspath $(VENV))/bin:$$PATH" auditwheel repair -w $(WHEELS) $(BUILD)/plain-wheel/*.whl

# ---- A fresh machine

PACKAGES := gcc libc6-dev re2c lemon sqlite3 libsqlite3-dev libz3-dev libyajl-dev \
    pkgconf locales libcmocka-dev libonnx-testdata python3-venv

# What linting and fuzzing need besides.
setup-tools: PACKAGES = clang clang-format clang-tidy libclang-rt-dev git
setup-bench: PACKAGES = mlir-19-tools

setup setup-tools setup-bench:
	@if ! command -v dpkg-query >/dev/null || ! command -v apt-get >/dev/null; then \
	    echo "This is not Debian. Install what it calls: $(PACKAGES)"; exit 0; \
	fi; \
	missing=$$(for package in $(PACKAGES); do \
	    dpkg-query -W -f '$${db:Status-Status}\n' $$package 2>/dev/null | grep -qx installed || \
	        printf ' %s' $$package; done); \
	if [ -z "$$missing" ]; then echo "All packages are installed."; exit 0; fi; \
	if [ "$$(id -u)" != 0 ]; then sudo=sudo; else sudo=; fi; \
	echo "Installing$${sudo:+ through sudo}:$$missing"; \
	$$sudo apt-get update -qq; \
	$$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $$missing

# ---- Upkeep

C_FILES = $(sort $(shell find engine backend tests examples -name '*.[ch]'))

format: $(PROGRAM)
	clang-format -i $(C_FILES)
	./$(PROGRAM) --fmt rules examples

# At its default budget for each function, the analyser would take half of CI's time.
TIDY_FLAGS := -Xclang -analyzer-config -Xclang max-nodes=30000

# The object stands for the headers that the file includes.
$(BUILD)/%.tidy: %.c $(BUILD)/%.o .clang-tidy
	@clang-tidy --quiet $< -- $(BASE_FLAGS) $(TIDY_FLAGS) >$@ 2>&1 || { cat $@; exit 1; }

.PHONY: lint-python lint-layout
lint: lint-python lint-layout $(patsubst %.c,$(BUILD)/%.tidy,$(filter %.c,$(C_FILES)))

lint-layout: $(PROGRAM)
	clang-format --dry-run -Werror $(C_FILES)
	./$(PROGRAM) --fmt --check rules examples

lint-python: $(VENV)/bin/python
	$(VENV)/bin/ruff check --quiet --no-cache engine/python tests
	$(VENV)/bin/mypy --config-file .mypy.ini

# rules.db holds the history of runs, so it stays.
clean:
	rm -rf $(BUILD) $(PROGRAM)

-include $(wildcard $(BUILD)/*.d) \
    $(shell find $(addprefix $(BUILD)/,engine backend grammar tests) -name '*.d' 2>/dev/null)

endif # One goal.
