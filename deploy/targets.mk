ARCH ?= x86_64
GUEST := build/guest

.PHONY: bundle vm-test

# ARCH=aarch64 for an ARM gateway. Either can be built on any machine.
bundle: .venv/dev.installed
	$(BIN)/python -m deploy.bundle $(ARCH)

# Real systemd in QEMU, with power cuts. Too slow for CI. STEPS="can sandbox last-good tug" picks what follows the install.
vm-test: SYSTEM_PACKAGES += debootstrap e2fsprogs qemu-system-x86
vm-test: system-packages .venv/dev.installed
	[ $(GUEST)/root.img -nt tests/deploy/guest/build.sh ] || $(SUDO) tests/deploy/guest/build.sh $(GUEST)
	$(BIN)/python -m tests.deploy.guest.trial $(GUEST) "$$($(BIN)/python -m deploy.bundle x86_64)" $(STEPS:%=--step %)
