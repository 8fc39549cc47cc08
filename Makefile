# Every target installs what it lacks. One profile serves all of them, so Unicorn is compiled once.
CARGO ?= cargo
TRAPBOX := target/release/trapbox

.PHONY: build demo test test-real lint fuzz bench dist tools roots

build:
	@scripts/install-tools build
	$(CARGO) build --release --locked

# A hand-made riscv64 callback thunk for qsort, in a page that mprotect failed to make executable.
demo: build
	@scripts/install-tools demo
	@mkdir -p target/demo
	riscv64-linux-gnu-gcc -O2 -g guests/jit/thunk.c -o target/demo/thunk
	$(TRAPBOX) run target/demo/thunk noexec || test $$? = 139

test: tools
	$(CARGO) test --release --locked --workspace -- --skip real::

# Real Debian programs, with qemu-user as the judge.
test-real: roots
	$(CARGO) test --release --locked --workspace --lib --test trapbox real::

lint:
	scripts/check-tracked-files
	@scripts/install-tools build
	$(CARGO) fmt --all --check
	$(CARGO) check --release --locked --workspace
	$(CARGO) clippy --release --locked --workspace --all-targets -- --deny warnings
	scripts/check-without-unicorn

# Not a part of CI: `make test` runs each target briefly, without a fuzzer.
FUZZ_SECONDS ?= 300
fuzz: tools
	fuzz/run $(FUZZ_SECONDS) $(FUZZ_TARGETS)

bench: build roots
	bench/run $(BENCH_OPTIONS)

dist: build
	scripts/dist $(TRAPBOX) dist

tools:
	@scripts/install-tools test

roots: tools
	@for name in qemu riscv64 aarch64 arm x86_64; do scripts/debian-root $$name >/dev/null || exit; done
