#include "common/inspect/elf_file.h"

#include <absl/strings/str_cat.h>
#include <gelf.h>
#include <re2/re2.h>

#include <map>
#include <memory>
#include <vector>

#include "common/base/little_endian.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/catalog/version.h"
#include "common/inspect/fatbin.h"
#include "common/inspect/instructions.h"

namespace wheelfarm {
namespace {

// This limits each of the numbers of libraries, symbol versions and kinds of GPU code.
constexpr int kMaxNeeds = 2000;
constexpr std::size_t kMaxNameBytes = 300;

absl::Status Malformed(absl::string_view what) {
  return absl::InvalidArgumentError(absl::StrCat("its ", what, " cut short or malformed"));
}

std::string ArchitectureOf(const GElf_Ehdr& header) {
  switch (header.e_machine) {
    case EM_X86_64:
      return kOwnArchitecture;
    case EM_386:
      return "i386";
    case EM_AARCH64:
      return "aarch64";
    case EM_PPC64:
      return "ppc64";
    default:
      return absl::StrCat("ELF machine ", header.e_machine);
  }
}

absl::StatusOr<std::string> NameIn(absl::string_view table, uint64_t offset) {
  const absl::string_view start = InBounds(table, offset, 0) ? table.substr(offset, kMaxNameBytes) : "";
  const std::size_t end = start.find('\0');
  if (end == absl::string_view::npos) return Malformed("names are");
  return PrintableLine(start.substr(0, end));
}

void RecordSymbolVersion(const std::string& name, v1::Binary& binary) {
  static const RE2 kVersion(R"((GLIBC|GLIBCXX|CXXABI)_(\d{1,4}(?:\.\d{1,4}){0,3}))");
  std::string library;
  std::string version;
  // This is the only name without a number that a compiler's defaults can bring in.
  if (!RE2::FullMatch(name == "GLIBC_ABI_DT_RELR" ? "GLIBC_2.36" : name, kVersion, &library, &version)) return;
  std::string& newest = *(library == "GLIBC"     ? binary.mutable_glibc()
                          : library == "GLIBCXX" ? binary.mutable_glibcxx()
                                                 : binary.mutable_cxxabi());
  newest = NewerVersion(newest, version);
}

class ElfReader {
 public:
  ElfReader(absl::string_view bytes, Elf* elf) : bytes_(bytes), elf_(elf) {}

  absl::StatusOr<v1::Binary> Read(const CancellationToken& stop) {
    if (gelf_getehdr(elf_, &header_) == nullptr) return Malformed("ELF header is");
    if ((header_.e_type != ET_DYN && header_.e_type != ET_EXEC) || header_.e_machine == EM_CUDA ||
        header_.e_machine == EM_AMDGPU) {
      return absl::UnimplementedError("it is an ELF file, but neither a shared library nor a program");
    }
    binary_.set_size_bytes(std::ssize(bytes_));
    binary_.set_architecture(ArchitectureOf(header_));
    RETURN_IF_ERROR(ReadSegments());
    for (const GElf_Phdr& segment : segments_) {
      if (segment.p_type != PT_DYNAMIC) continue;
      RETURN_IF_ERROR(ReadNeeds(segment));
      break;
    }
    ASSIGN_OR_RETURN(const std::vector<Region> regions, header_.e_shoff == 0 ? LoadedSegments() : LoadedSections());
    std::vector<absl::string_view> code;
    uint64_t total = 0;
    for (const Region& region : regions) {
      // Segments may share a page, but the same bytes are not to be swept a thousand times.
      if ((total += region.bytes.size()) > 2 * bytes_.size()) return Malformed("sections are");
      if (region.is_code && header_.e_machine == EM_X86_64) code.push_back(region.bytes);
      if (region.name == "__nv_relfatbin") continue;  // What was there before linking, and is never loaded on a GPU.
      ASSIGN_OR_RETURN(const std::vector<v1::GpuCode> groups, FindGpuCode(region.name, region.bytes));
      binary_.mutable_gpu_code()->Add(groups.begin(), groups.end());
      if (binary_.gpu_code_size() > kMaxNeeds) return Malformed("GPU code is");
    }
    ASSIGN_OR_RETURN(*binary_.mutable_instructions(), CountInstructions(code, stop));
    return binary_;
  }

 private:
  struct Region {
    std::string name;
    absl::string_view bytes;
    bool is_code = false;
  };

  // libelf takes a table that the file is too short for as a shorter one.
  absl::Status ReadSegments() {
    for (int index = 0; index < header_.e_phnum; ++index) {
      GElf_Phdr& segment = segments_.emplace_back();
      if (gelf_getphdr(elf_, index, &segment) == nullptr ||
          (segment.p_filesz != 0 && !InBounds(bytes_, segment.p_offset, segment.p_filesz))) {
        return Malformed("segments are");
      }
    }
    return segments_.empty() ? Malformed("segments are") : absl::OkStatus();
  }

  absl::string_view BytesOf(const GElf_Phdr& segment) const {
    return segment.p_filesz == 0 ? "" : bytes_.substr(segment.p_offset, segment.p_filesz);
  }

  // Returns the bytes from `address` to the end of its segment, or none if nothing is loaded there.
  absl::string_view At(uint64_t address) const {
    for (const GElf_Phdr& segment : segments_) {
      if (segment.p_type == PT_LOAD && address >= segment.p_vaddr && address - segment.p_vaddr < segment.p_filesz)
        return BytesOf(segment).substr(address - segment.p_vaddr);
    }
    return {};
  }

  // Returns the table in this machine's byte order, or null if there are no bytes.
  Elf_Data* Table(absl::string_view bytes, Elf_Type type) const {
    return bytes.empty() ? nullptr : elf_getdata_rawchunk(elf_, bytes.data() - bytes_.data(), bytes.size(), type);
  }

  // Reads the needed libraries as the loader does, without using sections.
  absl::Status ReadNeeds(const GElf_Phdr& dynamic) {
    Elf_Data* table = Table(BytesOf(dynamic), ELF_T_DYN);
    std::map<int64_t, uint64_t> values;
    std::vector<uint64_t> needed;
    for (int index = 0; index < kMaxNeeds; ++index) {
      GElf_Dyn entry{};
      if (gelf_getdyn(table, index, &entry) == nullptr || entry.d_tag == DT_NULL) break;
      values[entry.d_tag] = entry.d_un.d_val;
      if (entry.d_tag == DT_NEEDED) needed.push_back(entry.d_un.d_val);
    }
    const absl::string_view names = values.contains(DT_STRTAB) ? At(values[DT_STRTAB]) : "";
    for (const uint64_t offset : needed) {
      ASSIGN_OR_RETURN(*binary_.add_needed(), NameIn(names, offset));
    }
    if (values.contains(DT_SONAME)) {
      ASSIGN_OR_RETURN(*binary_.mutable_soname(), NameIn(names, values[DT_SONAME]));
    }
    if (!values.contains(DT_VERNEED) || header_.e_ident[EI_DATA] != ELFDATA2LSB) return absl::OkStatus();
    return ReadSymbolVersions(At(values[DT_VERNEED]), names);
  }

  // The table has two kinds of 16-byte record. Each record ends with the distance to the next one of its kind.
  absl::Status ReadSymbolVersions(absl::string_view table, absl::string_view names) {
    int left = kMaxNeeds;
    for (uint64_t library = 0, step = 1; step != 0; library += step) {
      if (!InBounds(table, library, sizeof(Elf64_Verneed))) return Malformed("symbol versions are");
      uint64_t version = library + NumberAt<uint32_t>(table, library + offsetof(Elf64_Verneed, vn_aux));
      for (uint64_t next = 1; next != 0; version += next) {
        if (--left < 0 || !InBounds(table, version, sizeof(Elf64_Vernaux))) return Malformed("symbol versions are");
        ASSIGN_OR_RETURN(const std::string name,
                         NameIn(names, NumberAt<uint32_t>(table, version + offsetof(Elf64_Vernaux, vna_name))));
        if ((NumberAt<uint16_t>(table, version + offsetof(Elf64_Vernaux, vna_flags)) & VER_FLG_WEAK) == 0)
          RecordSymbolVersion(name, binary_);
        next = NumberAt<uint32_t>(table, version + offsetof(Elf64_Vernaux, vna_next));
      }
      step = NumberAt<uint32_t>(table, library + offsetof(Elf64_Verneed, vn_next));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<Region>> LoadedSegments() const {
    std::vector<Region> regions;
    for (const GElf_Phdr& segment : segments_) {
      if (segment.p_type == PT_LOAD) regions.push_back({"a segment", BytesOf(segment), (segment.p_flags & PF_X) != 0});
    }
    return regions;
  }

  absl::StatusOr<std::vector<Region>> LoadedSections() const {
    std::size_t count = 0;
    std::size_t names = 0;
    if (elf_getshdrnum(elf_, &count) != 0 || count == 0 || elf_getshdrstrndx(elf_, &names) != 0)
      return Malformed("sections are");
    std::vector<Region> regions;
    for (Elf_Scn* section = elf_nextscn(elf_, nullptr); section != nullptr; section = elf_nextscn(elf_, section)) {
      GElf_Shdr header{};
      if (gelf_getshdr(section, &header) == nullptr) return Malformed("sections are");
      if (header.sh_type != SHT_PROGBITS || (header.sh_flags & SHF_ALLOC) == 0) continue;
      const char* name = elf_strptr(elf_, names, header.sh_name);
      if (name == nullptr || !InBounds(bytes_, header.sh_offset, header.sh_size)) return Malformed("sections are");
      regions.push_back({PrintableLine({name, strnlen(name, 100)}), bytes_.substr(header.sh_offset, header.sh_size),
                         (header.sh_flags & SHF_EXECINSTR) != 0});
    }
    return regions;
  }

  const absl::string_view bytes_;
  Elf* const elf_;
  GElf_Ehdr header_{};
  std::vector<GElf_Phdr> segments_;
  v1::Binary binary_;
};

// A count of 0 stands for one above 65,279. No library has that many, and libelf would take memory for each at once.
bool ClaimsTooManySections(absl::string_view bytes) {
  const bool is_wide = NumberAt<uint8_t>(bytes, EI_CLASS) == ELFCLASS64;
  const uint64_t table = is_wide ? NumberAt<uint64_t>(bytes, offsetof(Elf64_Ehdr, e_shoff))
                                 : NumberAt<uint32_t>(bytes, offsetof(Elf32_Ehdr, e_shoff));
  return table != 0 &&
         NumberAt<uint16_t>(bytes, is_wide ? offsetof(Elf64_Ehdr, e_shnum) : offsetof(Elf32_Ehdr, e_shnum)) == 0;
}

}  // namespace

absl::StatusOr<v1::Binary> InspectElf(absl::string_view bytes, const CancellationToken& stop) {
  static const bool kIsReady = elf_version(EV_CURRENT) != EV_NONE;
  if (NumberAt<uint16_t>(bytes, offsetof(Elf64_Ehdr, e_type)) == ET_REL)
    return absl::UnimplementedError("it is an object file, not a shared library");
  if (ClaimsTooManySections(bytes)) return Malformed("sections are");
  const std::unique_ptr<Elf, int (*)(Elf*)> elf(
      kIsReady ? elf_memory(const_cast<char*>(bytes.data()), bytes.size()) : nullptr, elf_end);
  if (elf == nullptr || elf_kind(elf.get()) != ELF_K_ELF) return Malformed("ELF header is");
  return ElfReader(bytes, elf.get()).Read(stop);
}

}  // namespace wheelfarm
