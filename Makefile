# make         builds build/tune, build/libtune.so and the examples
# make demo    gets what is missing, builds, and tunes a GEMM
# make test    gets what the tests need, and runs them
# make test-full  also runs the slow ones: all architectures, installs, long kill runs, the browser, MPI
# make bench   measures the workloads (OP=gemm for one), and rewrites docs/performance.md
# make lint    runs the formatters' checks, the linters and the type checker
# make install, make uninstall, make dist and make wheel are in scripts/package.mk

CUDA_HOME ?= $(or $(CUDA_PATH),$(wildcard /usr/local/cuda),$(patsubst %/bin/nvcc,%,$(shell command -v nvcc)))
export CUDA_HOME

# Where scripts/get-deps.sh unpacks packages when it is not root.
LOCAL := build/deps/usr
LOCAL_LIB := $(LOCAL)/lib/$(shell $(CC) -print-multiarch 2>/dev/null)

# Where the system lacks cuDNN's header, the wheel beside PyTorch has it.
PYTHON ?= python3
CUDNN_WHEEL := $(firstword $(wildcard $(shell $(PYTHON) -c \
    'import site; print(*(each + "/nvidia/cudnn/include" for each in [*site.getsitepackages(), site.USER_SITE]))' 2>/dev/null)))

CFLAGS ?= -O2 -g
INCLUDES := -I. -isystem $(CUDA_HOME)/include -isystem $(LOCAL)/include \
            -isystem $(LOCAL)/include/$(notdir $(LOCAL_LIB)) -isystem $(LOCAL)/include/lua5.4 \
            -isystem /usr/include/lua5.4 $(addprefix -idirafter ,$(CUDNN_WHEEL))
LANGUAGE := -std=c11 -D_GNU_SOURCE -Wall -Wextra $(WERROR)
COMPILE = $(CC) $(LANGUAGE) $(INCLUDES) $(CPPFLAGS) $(CFLAGS) -fPIC -fvisibility=hidden -MMD -MP
SANITIZE := -fsanitize=address,undefined -fno-sanitize-recover=all

# SQLite is shared, because two copies in one process break its locks. The rest is static, so
# that the command runs on GPU hosts that have no development packages.
# Where the system lacks SQLite, the unpacked copy is used, and `make install` takes it along.
LOCAL_SQLITE := $(wildcard $(LOCAL_LIB)/libsqlite3.so.0)
SQLITE_PATH := -Wl,-rpath,'$$ORIGIN/../$(LOCAL_LIB):$$ORIGIN/../lib/tune'
RUNTIME_LIBS := -L$(LOCAL_LIB) -l:libsqlite3.so.0 -ldl -lpthread -lm $(if $(LOCAL_SQLITE),$(SQLITE_PATH))
TUNER_LIBS := -l:liblua5.4.a -l:libjansson.a -l:libxxhash.a -l:libz.a $(RUNTIME_LIBS)

RUNTIME_SOURCES := $(filter-out runtime/examples/%,$(wildcard db/*.c runtime/*.c runtime/*/*.c)) build/runtime_files.c
TUNER_SOURCES := $(wildcard tuner/*/*.c) build/tuner_files.c
UNIT_SOURCES := $(wildcard tests/unit/*.c) $(RUNTIME_SOURCES) $(TUNER_SOURCES)
EXPORTED_RUNTIME := $(addprefix runtime/,base/error base/words plan/expression plan/plan plan/binding \
                    plan/tensor_map plan/executor)
BUILT_IN := db/priors.tsv build/exported_runtime.c $(sort $(wildcard tuner/space/lua/*.lua templates/*/*.*) \
            $(filter-out spaces/examples/%,$(wildcard spaces/*.lua spaces/*/*.lua)))
EXAMPLES := $(patsubst runtime/examples/%.c,build/examples/%,$(wildcard runtime/examples/*.c))
EMULATOR := $(addprefix build/emulator/,libcuda.so.1 libnvrtc.so.13 libcublas.so.13 libcublasLt.so.13 \
            libcufft.so.12 libcudnn.so.9 libnvidia-ml.so.1 device.h.gch)

MPICC ?= mpicc
MPI_PROGRAM := $(if $(shell echo | $(MPICC) -include mpi.h -E - >/dev/null 2>&1 && echo found),build/tune-mpi)

objects = $(patsubst %.c,build/$(1)/%.o,$(2))

.PHONY: all demo test test-full test-programs bench bench-host bench-peers bench-programs
.PHONY: release-fixture lint format clean prerequisites
.DELETE_ON_ERROR:

all: build/tune $(MPI_PROGRAM) build/libtune.so $(EXAMPLES)

prerequisites:
	@scripts/get-deps.sh --check build

build/objects/%.o: %.c | prerequisites
	@mkdir -p $(@D)
	$(COMPILE) -c $< -o $@

build/sanitized/%.o: %.c | prerequisites
	@mkdir -p $(@D)
	$(COMPILE) -O1 $(SANITIZE) -c $< -o $@

# An unset variable then fails every time. Elsewhere GCC 12.2 overwrites nested structs with this flag.
build/sanitized/tuner/cli/%.o: SANITIZE += -ftrivial-auto-var-init=pattern

# The search spends its time in these loops.
build/objects/tuner/search/gaussian.o: override CFLAGS += -O3 -fno-math-errno -fno-trapping-math

build/runtime_files.c: db/schema.sql db/schema-2.sql runtime/scale.ptx
	@mkdir -p $(@D)
	scripts/embed.sh symbols $^ > $@

build/exported_runtime.c: scripts/amalgamate.sh runtime/tune.h $(EXPORTED_RUNTIME:=.h) $(EXPORTED_RUNTIME:=.c)
	@mkdir -p $(@D)
	@$< $(filter-out $< runtime/tune.h,$^) > $@

build/tuner_files.c: $(BUILT_IN)
	@mkdir -p $(@D)
	@scripts/embed.sh table $^ > $@

build/tune: $(call objects,objects,tuner/main.c $(TUNER_SOURCES) $(RUNTIME_SOURCES))
	@echo link $@
	@$(CC) $(LDFLAGS) $^ $(TUNER_LIBS) -o $@

build/tune-mpi: tuner/main_mpi.c $(call objects,objects,$(TUNER_SOURCES) $(RUNTIME_SOURCES))
	@echo link $@
	@$(MPICC) $(LANGUAGE) $(INCLUDES) $(CFLAGS) $(LDFLAGS) $^ $(TUNER_LIBS) -o $@

# It is never unloaded, since the driver calls into it when a captured graph is destroyed.
build/libtune.so.0: $(call objects,objects,$(RUNTIME_SOURCES))
	@echo link $@
	@$(CC) $(LDFLAGS) -shared -Wl,-soname,$(@F) -Wl,--no-undefined,-z,nodelete $^ $(RUNTIME_LIBS) -o $@

build/libtune.so: build/libtune.so.0
	ln -sf $(<F) $@

build/examples/%: runtime/examples/%.c runtime/examples/check.h build/libtune.so
	@mkdir -p $(@D)
	$(CC) $(LANGUAGE) $(CFLAGS) -Iruntime -isystem $(CUDA_HOME)/include $< -Lbuild -ltune \
	    -L$(CUDA_HOME)/lib64/stubs -lcuda -lm -Wl,-rpath,'$$ORIGIN/..' -o $@

PROGRAM_FLAGS = $(LANGUAGE) $(CFLAGS) $(INCLUDES) -Iruntime -L$(CUDA_HOME)/lib64/stubs -Wl,-z,lazy

build/programs/%: tests/programs/%.c runtime/examples/check.h build/libtune.so
	@mkdir -p $(@D)
	$(CC) $(PROGRAM_FLAGS) $< -Lbuild -ltune -lcuda -lpthread -lm -Wl,-rpath,'$$ORIGIN/..' -o $@

build/programs/server-tsan: tests/programs/server.c build/libtune.so
	@mkdir -p $(@D)
	$(CC) $(PROGRAM_FLAGS) -O1 -fsanitize=thread $< $(RUNTIME_SOURCES) -lcuda $(RUNTIME_LIBS) -o $@

build/programs/cudnn_plans: tests/programs/cudnn_plans.c tuner/vendor/cudnn.c \
    $(call objects,objects,$(filter-out tuner/vendor/cudnn.c,$(TUNER_SOURCES)) $(RUNTIME_SOURCES))
	@echo link $@
	@mkdir -p $(@D)
	@$(CC) $(PROGRAM_FLAGS) $(filter-out tuner/vendor/cudnn.c,$^) $(TUNER_LIBS) -Wl,-rpath,$(abspath $(LOCAL_LIB)) -o $@

build/unit-tests: $(call objects,sanitized,$(UNIT_SOURCES))
	@echo link $@
	@$(CC) $(LDFLAGS) $(SANITIZE) $^ $(TUNER_LIBS) -lcmocka -Wl,-rpath,$(abspath $(LOCAL_LIB)) -o $@

build/tune-sanitized: $(call objects,sanitized,tuner/main.c $(TUNER_SOURCES) $(RUNTIME_SOURCES))
	@echo link $@
	@$(CC) $(LDFLAGS) $(SANITIZE) $^ $(TUNER_LIBS) -o $@

# Only the parsers need libFuzzer's instrumentation.
FUZZ := $(if $(wildcard $(shell clang --print-runtime-dir 2>/dev/null)/libclang_rt.fuzzer*),build/fuzz)
PARSERS := runtime/problem.c runtime/tensor.c $(wildcard runtime/ops/*.c) \
    runtime/plan/plan.c runtime/plan/expression.c runtime/base/words.c \
    tuner/base/csv.c tuner/base/files.c tuner/base/numbers.c tuner/cli/headings.c tuner/cli/shapes.c \
    tuner/codegen/template.c tuner/space/npy.c $(wildcard tuner/traces/*.c runtime/torch/*.c) \
    tuner/export/plan_json.c tuner/export/launchers.c tuner/codegen/parameters.c tuner/report/sass.c

build/fuzzed/%.o: %.c | prerequisites
	@mkdir -p $(@D)
	clang $(LANGUAGE) -w $(INCLUDES) -O1 -g -MMD -MP $(SANITIZE) -fsanitize=fuzzer-no-link -c $< -o $@

build/fuzz: $(call objects,fuzzed,tests/fuzz/parsers.c $(PARSERS)) \
    $(call objects,objects,$(filter-out $(PARSERS),$(TUNER_SOURCES) $(RUNTIME_SOURCES)))
	@echo link $@
	@clang $(SANITIZE) -fsanitize=fuzzer $^ $(TUNER_LIBS) -o $@

F16_FLAGS := $(if $(findstring x86_64,$(LOCAL_LIB)),-mf16c)
EMULATOR_LIBRARY = $(CXX) -std=c++17 -Wall -Wextra $(WERROR) -O2 $(F16_FLAGS) -fPIC -shared \
    -Wl,-soname,$(@F) -Wl,-rpath,'$$ORIGIN' -isystem $(CUDA_HOME)/include $(filter-out %.h,$^) -ldl -o $@

build/emulator/libcuda.so.1: $(wildcard tests/emulator/*.h) \
    $(patsubst %,tests/emulator/%.cpp,driver threads ptx copies tensor_cores)
	@mkdir -p $(@D)
	$(EMULATOR_LIBRARY)

build/emulator/libnvrtc.so.13: tests/emulator/nvrtc.cpp
	@mkdir -p $(@D)
	$(EMULATOR_LIBRARY)

build/emulator/libcublas.so.13 build/emulator/libcublasLt.so.13: tests/emulator/cublas.cpp build/emulator/libcuda.so.1
	$(EMULATOR_LIBRARY)

build/emulator/libcufft.so.12: tests/emulator/cufft.cpp build/emulator/libcuda.so.1
	$(EMULATOR_LIBRARY)

build/emulator/libcudnn.so.9: tests/emulator/cudnn.cpp build/emulator/libcuda.so.1
	$(EMULATOR_LIBRARY)

build/emulator/libnvidia-ml.so.1: tests/emulator/nvml.cpp build/emulator/libcuda.so.1
	$(EMULATOR_LIBRARY)

# The emulated NVRTC compiles each kernel with these flags and this header.
KERNEL_FLAGS := -std=c++17 -O1 -fPIC -fvisibility=hidden -fno-gnu-unique -fno-strict-aliasing \
    -fno-delete-null-pointer-checks -fsanitize=alignment -fsanitize-undefined-trap-on-error

build/emulator/device.h.gch: tests/emulator/device.h tests/emulator/threads.h tests/emulator/ptx.h
	@mkdir -p $(@D)
	cp $^ $(@D)
	echo $(KERNEL_FLAGS) > $(@D)/flags
	$(CXX) $(KERNEL_FLAGS) -w -x c++-header $(@D)/device.h -o $@

test-programs: all build/unit-tests build/tune-sanitized $(FUZZ) $(EMULATOR) \
    $(addprefix build/programs/,cudnn_plans overhead server server-tsan)

JOBS = -j$(shell nproc)

demo:
	@scripts/get-deps.sh build demo
	@$(MAKE) --no-print-directory --silent $(JOBS) all
	@scripts/demo.sh

# The tests already fill the cores, and BLAS threads that spin beside them slow all down.
test test-full: export OMP_NUM_THREADS = 1
test: GROUPS = build test torch
test: CHOICE = -m "not full"
test-full: GROUPS = build test torch full
test test-full:
	@scripts/get-deps.sh $(GROUPS)
	@$(MAKE) --no-print-directory --silent $(JOBS) test-programs
	@scripts/with-deps.sh python3 -m pytest -n auto --maxprocesses 4 $(CHOICE) $(PYTEST_FLAGS)

bench-host: test-programs
	@scripts/with-deps.sh python3 tests/benchmark.py

release-fixture: test-programs
	@PYTHONPATH=$(CURDIR)/runtime/python scripts/with-deps.sh python3 tests/freeze.py

bench: all
	scripts/bench.py $(OP) $(BENCH_FLAGS)

bench-peers: all
	@scripts/get-deps.sh peers
	scripts/with-deps.sh scripts/peers.py $(ROWS)

bench-programs: all
	@scripts/get-deps.sh torch programs
	scripts/with-deps.sh $(PYTHON) -m pip install --quiet --no-deps --upgrade --target build/installed .
	PYTHONPATH=$(CURDIR)/build/installed scripts/with-deps.sh scripts/bench_programs.py $(PROGRAMS)

lint:
	@scripts/get-deps.sh build test torch lint
	@scripts/with-deps.sh scripts/lint.sh $(LANGUAGE) $(INCLUDES)

format:
	clang-format -i $$(git ls-files '*.c' '*.h' '*.cpp')
	scripts/with-deps.sh python3 -m ruff check --select I --fix --quiet
	scripts/with-deps.sh python3 -m ruff format

clean:
	rm -rf build

include scripts/package.mk

-include $(wildcard $(foreach kind,objects sanitized fuzzed,build/$(kind)/*/*.d build/$(kind)/*/*/*.d))
