#!/usr/bin/env bash
# Fuzzes the parsers of zip layouts, RECORD, ELF, fatbins and ranges, with libFuzzer, ASan and UBSan.
#
# usage: tests/fuzz/run.sh [SECONDS]      after tests/run.sh; the corpus and any crash stay in build/fuzz
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
# shellcheck source=deploy/packages.sh
source deploy/packages.sh
install_packages clang libclang-rt-dev

work=build/fuzz
mkdir -p "$work/corpus"
printf '#include <stdio.h>\nint f(void) { return puts(""); }\n' >"$work/seed.c"
gcc -shared -fPIC -s -Wl,-z,noseparate-code,-z,max-page-size=16,-soname,libseed.so "$work/seed.c" -o "$work/corpus/library"
(cd "$work" && python3 -m zipfile -c corpus/zip seed.c corpus/library)
printf 'a/b.py,sha256=AAAA,3\n"c,""d",,\n' >"$work/corpus/record"
printf 'bytes=10-20' >"$work/corpus/range"
python3 -c 'import struct, sys
entry = struct.pack("<HHIQ12xI32x", 2, 0x101, 64, 8, 86) + bytes(8)
sys.stdout.buffer.write(struct.pack("<IHHQ", 0xBA55ED50, 1, 16, 2 * len(entry)) + 2 * entry)' >"$work/corpus/fatbin"

# The parsers are compiled here, with instrumentation. The rest comes from the usual build, where each folder's archive
# is one object file: so a folder is either compiled here or linked, never both.
read -ra libraries < <(pkg-config --libs absl_statusor absl_str_format absl_strings absl_time libcrypto libcurl libelf \
  liblz4 libzstd protobuf re2 tomlplusplus)
clang++ -std=c++20 -O1 -g -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all -I. -isystem build/proto \
  tests/fuzz/parsers.cc common/http/ranges.cc common/inspect/{elf_file,fatbin,gpu_coverage,instructions}.cc \
  common/wheel/{record,zip_layout}.cc build/common/libcommon_{catalog,net,base}.a build/proto/libwheelfarm_messages.a \
  "${libraries[@]}" -lZydis -o "$work/fuzzer"
cd "$work"
./fuzzer -max_total_time="${1:-600}" -max_len=8192 -timeout=5 -print_final_stats=1 corpus
