#include "worker/verify/contents.h"

#include <absl/algorithm/container.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <re2/re2.h>

#include "common/base/status.h"
#include "common/checks/report.h"
#include "common/inspect/gpu_coverage.h"
#include "common/inspect/instructions.h"
#include "common/inspect/requirements.h"
#include "common/spec/identity.h"

namespace wheelfarm {
namespace {

// Generic TensorFlow has about 1% of AVX. In a small library, code that was linked in can dilute any share.
constexpr int64_t kManyVectorInstructions = 100'000;
constexpr double kMinAvxShare = 0.1;

absl::Status ValidateGpuCode(const v1::Requirements& found, const v1::Spec& spec) {
  if (spec.caps().empty()) return absl::OkStatus();
  if (found.gpu_code().empty()) return absl::InvalidArgumentError("it has no GPU code, but CUDA was asked for");
  const std::vector<std::string> targets = AllTargets(found.gpu_code());
  const auto has = [&](const std::string& target) {
    return absl::c_linear_search(targets, target) || absl::c_linear_search(targets, target + "a") ||
           absl::c_linear_search(targets, target + "f");
  };
  for (const std::string& name : spec.caps()) {
    const Capability asked = Capability::Parse(name).value_or(Capability());
    const bool has_machine_code = has(Capability{asked.number}.Named());
    if (!has_machine_code || !has(name)) {
      return absl::InvalidArgumentError(absl::StrCat("it has no ", has_machine_code ? "PTX" : "machine code",
                                                     " for capability ", asked.Dotted(), ", only ",
                                                     absl::StrJoin(targets, ", ")));
    }
    if (const GpuCoverage coverage(found.gpu_code(), asked); coverage.Use() != v1::Fitness::MACHINE_CODE) {
      return absl::InvalidArgumentError(absl::StrCat(coverage.without_machine_code, " of its ", coverage.containers,
                                                     " containers have no machine code for capability ",
                                                     asked.Dotted()));
    }
  }
  if (found.cuda().empty() || VersionPrefix(found.cuda(), 1) == VersionPrefix(spec.cuda(), 1)) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("it is for CUDA ", found.cuda(), ", but ", spec.cuda(), " was asked for"));
}

absl::Status ValidateInstructions(const v1::Instructions& counts, const v1::Spec& spec) {
  const double share = AvxShare(counts);
  const bool lacks_avx = VectorInstructions(counts) < kManyVectorInstructions ? share == 0 : share < kMinAvxShare;
  if (!lacks_avx || !absl::c_linear_search(spec.isa(), "avx")) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrFormat(
      "%.1f%% of its vector instructions are AVX, so the CPU flags did not reach the compiler", 100 * share));
}

bool IsDeclared(const std::string& library, const v1::Spec& spec) {
  const auto is_on = [&](const char* feature) { return absl::c_linear_search(spec.features(), feature); };
  return (is_on("mpi") && absl::StartsWith(library, "libmpi")) ||
         ((is_on("verbs") || is_on("gdr")) && RE2::PartialMatch(library, R"(^lib(ibverbs|rdmacm)\.)")) ||
         ((absl::c_linear_search(spec.configs(), "mkl") || !spec.cuda().empty()) &&
          absl::StartsWith(library, "libgomp."));
}

absl::Status ValidateLibraries(const v1::Requirements& found, const v1::Spec& spec) {
  std::vector<std::string> missing;
  // Whoever names a toolchain has chosen its libraries too.
  absl::c_copy_if(found.lacking_libraries(), std::back_inserter(missing),
                  [&](const std::string& library) { return spec.toolchain().empty() && !IsDeclared(library, spec); });
  if (spec.cuda().empty()) absl::c_copy(found.cuda_libraries(), std::back_inserter(missing));
  if (spec.cuda().empty() && found.links_driver()) missing.emplace_back("NVIDIA's driver");
  if (missing.empty()) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("it needs ", absl::StrJoin(missing, ", "), ", which it does not carry"));
}

std::string SummarizeContents(const v1::Inspection& found) {
  const v1::Requirements& needs = found.requirements();
  std::string text = absl::StrFormat("its %d files match RECORD; %.1f%% of its vector instructions are AVX or later",
                                     found.files(), 100 * AvxShare(MainBinary(found)->instructions()));
  if (!needs.gpu_code().empty()) absl::StrAppend(&text, "; it has ", absl::StrJoin(AllTargets(needs.gpu_code()), " "));
  if (!needs.glibc().empty()) absl::StrAppend(&text, "; it needs glibc ", needs.glibc());
  if (!needs.lacking_libraries().empty())
    absl::StrAppend(&text, "; it does not carry ", absl::StrJoin(needs.lacking_libraries(), ", "));
  return text;
}

// Returns the oldest glibc that any of the tags promises, or an empty string if none does.
std::string PromisedGlibc(const std::string& platform_tag) {
  std::vector<std::string> versions;
  const std::vector<std::string> tags = absl::StrSplit(
      absl::StrReplaceAll(platform_tag,
                          {{"linux1_", "linux_2_5_"}, {"linux2010_", "linux_2_12_"}, {"linux2014_", "linux_2_17_"}}),
      '.');
  for (const std::string& tag : tags) {
    if (std::string minor; RE2::PartialMatch(tag, R"(^manylinux_2_(\d+)_)", &minor)) versions.push_back("2." + minor);
  }
  SortVersions(versions);
  return versions.empty() ? "" : versions.front();
}

// Returns the oldest glibc whose manylinux policy promises a libstdc++ with this symbol version.
std::string MinGlibcForGlibcxx(const std::string& glibcxx) {
  constexpr std::pair<const char*, const char*> kPolicies[] = {
      {"3.4.8", "2.5"},   {"3.4.13", "2.12"}, {"3.4.19", "2.17"}, {"3.4.22", "2.24"}, {"3.4.24", "2.27"},
      {"3.4.28", "2.31"}, {"3.4.29", "2.34"}, {"3.4.30", "2.35"}, {"3.4.33", "2.39"}};
  for (const auto& [newest, glibc] : kPolicies) {
    if (glibcxx.empty() || VersionAtLeast(newest, glibcxx)) return glibc;
  }
  return "2.42";
}

}  // namespace

absl::StatusOr<std::string> ValidateContents(const WheelInfo& info, const v1::Inspection& found, const v1::Spec& spec) {
  RETURN_IF_ERROR(CheckMatchesSpec(info, spec));
  const v1::Requirements& needs = found.requirements();
  if (MainBinary(found) == nullptr) return absl::InvalidArgumentError("it has no compiled code");
  if (needs.platform() != "linux-x86_64") return absl::InvalidArgumentError("its code is for " + needs.platform());
  if (IsImport(spec)) return SummarizeContents(found);  // Its spec was made from what it holds.
  RETURN_IF_ERROR(ValidateGpuCode(needs, spec));
  RETURN_IF_ERROR(ValidateInstructions(MainBinary(found)->instructions(), spec));
  if (!spec.glibc().empty() && !needs.glibc().empty() && !VersionAtLeast(spec.glibc(), needs.glibc())) {
    return absl::InvalidArgumentError(
        absl::StrCat("it needs glibc ", needs.glibc(), ", but is to run on ", spec.glibc()));
  }
  RETURN_IF_ERROR(ValidateLibraries(needs, spec));
  return SummarizeContents(found);
}

std::string CorrectedPlatformTag(const WheelInfo& info, const v1::Requirements& needs,
                                 const std::string& toolchain_glibc) {
  if (!info.IsForLinuxX86() || needs.glibc().empty()) return "";
  const std::string promised = PromisedGlibc(info.platform_tag);
  const std::string needed = NewerVersion(VersionPrefix(needs.glibc(), 2), MinGlibcForGlibcxx(needs.glibcxx()));
  if (!promised.empty() && VersionAtLeast(promised, needed)) return "";
  // Older Pythons come with pips that know no such tag.
  const std::string glibc = NewerVersion(needed, "2.17");
  if (info.Python().empty() || !VersionAtLeast(info.Python(), "3.10") || !needs.lacking_libraries().empty() ||
      !VersionAtLeast(toolchain_glibc, glibc)) {
    return promised.empty() ? "" : "linux_x86_64";
  }
  return absl::StrCat("manylinux_", absl::StrReplaceAll(glibc, {{".", "_"}}), "_x86_64");
}

}  // namespace wheelfarm
