# `make bench` runs each bench-* target.
#
#   PEERS=DIR        where the peers' libraries are, if not the system's; nvCOMP's headers beside it
#   BENCH_PARTS=...  which of bench-crc's parts to run
#   VOLUME_PARTS=... and which of bench-volumes's; see volumes.py
#
# `make figures` measures FIGURES, or all sections of docs/performance.md, and writes their tables.
# It and `make charts` then draw the charts from the page's tables.

BENCH_PARTS ?= cpu sum gpu engines
BENCH_SOURCES := bench cpu sum engines $(if $(NVCC),gpu nvcomp,no_gpu)

.PHONY: bench bench-crc bench-volumes figures charts

FIGURES_PY = PYTHONPATH=tests $(PYTHON) -B -m bench.figures

figures:
	$(FIGURES_PY) measure $(FIGURES)

charts:
	$(FIGURES_PY) draw

# One at a time, even under -j.
bench:
	$(MAKE) bench-crc
	$(MAKE) bench-volumes

bench-volumes: all
	CRCFS_BUILD=$(BUILD) PYTHONPATH=tests $(PYTHON) -B tests/bench/volumes.py $(VOLUME_PARTS)

bench-crc: $(BUILD)/bench-crc $(BUILD)/crcfs-sum
	PEERS='$(PEERS)' CRCFS_SUM='$(BUILD)/crcfs-sum' $< $(BENCH_PARTS)

$(BUILD)/bench-crc: $(call objects,$(BENCH_SOURCES:%=tests/bench/%.c)) $(PUBLIC_OBJECTS) \
		$(LIBRARY)
	$(LINK)

# Whether it finds nvCOMP depends on PEERS, so it is always compiled.
$(BUILD)/obj/tests/bench/nvcomp.o: ALL_CPPFLAGS += $(GPU_CPPFLAGS) $(PEERS:%=-isystem %/../include)
$(BUILD)/obj/tests/bench/nvcomp.o: FORCE
