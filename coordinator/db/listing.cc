#include "coordinator/db/listing.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>

#include "common/base/status.h"
#include "common/base/text.h"
#include "common/request/request.h"

namespace wheelfarm {
namespace {

constexpr int kMaxPageSize = 1000;

void AddTerm(SqlFilter& filter, absl::string_view term, std::string value) {
  absl::StrAppend(&filter.terms, " AND ", term);
  filter.values.emplace_back(std::move(value));
}

void AddVersionTerm(SqlFilter& filter, absl::string_view column, const std::string& prefix) {
  if (!prefix.empty()) AddTerm(filter, absl::StrCat("instr(specs.", column, " || '.', ?) = 1"), prefix + ".");
}

void AddReleaseRangeTerm(SqlFilter& filter, const ParsedRequest& parsed, const Catalog& catalog) {
  filter.terms += " AND (false";
  for (const std::string& release : parsed.ReleasesInRange(catalog)) {
    filter.terms += " OR instr(specs.version, ?) = 1";
    filter.values.emplace_back(VersionPrefix(release, 2) + ".");
  }
  filter.terms += ")";
}

// A GPU runs the machine code of an earlier minor version, and the PTX of any earlier capability.
void AddRunsOnGpuTerm(SqlFilter& filter, int gpu, const Catalog& catalog) {
  filter.terms += " AND (false";
  for (const GpuKind& kind : catalog.gpus) {
    if (kind.capability > gpu) continue;
    filter.terms += " OR instr(specs.caps, ?)";
    filter.values.emplace_back(absl::StrCat(kind.capability / 10 == gpu / 10 ? "_" : "compute_", kind.capability, " "));
  }
  filter.terms += ")";
}

}  // namespace

absl::StatusOr<SqlFilter> FilterSpecs(const v1::Request& request, const Catalog& catalog) {
  ASSIGN_OR_RETURN(const ParsedRequest parsed, ParseRequest(request, catalog));
  SqlFilter filter;
  if (const Project* sample = catalog.FindProject(kSampleProject); sample != nullptr && request.sample()) {
    AddTerm(filter, "specs.package = ?", sample->package);
  }
  AddVersionTerm(filter, "version", parsed.tf);
  if (parsed.tf_range && parsed.tf_range->has_bounds()) AddReleaseRangeTerm(filter, parsed, catalog);
  AddVersionTerm(filter, "python", parsed.python);
  AddVersionTerm(filter, "cudnn", parsed.cudnn);
  AddVersionTerm(filter, "nccl", parsed.nccl);
  AddVersionTerm(filter, "glibc", parsed.glibc);
  AddVersionTerm(filter, "bazel", parsed.bazel);
  AddVersionTerm(filter, "compiler_version", parsed.compiler_version);
  AddVersionTerm(filter, "cuda", parsed.cuda.value_or(""));
  if (parsed.cuda == "") AddTerm(filter, "specs.cuda = ?", "");
  if (!parsed.compiler.empty()) AddTerm(filter, "specs.compiler = ?", parsed.compiler);
  if (!parsed.toolchain.empty()) AddTerm(filter, "specs.toolchain = ?", parsed.toolchain);
  for (const Capability& capability : parsed.caps) {
    if (parsed.caps_are_cards) {
      AddRunsOnGpuTerm(filter, capability.number, catalog);
    } else {
      AddTerm(filter, "instr(specs.caps, ?)", absl::StrCat(capability.ptx ? "compute_" : "_", capability.number, " "));
    }
  }
  if (parsed.isa) {
    const std::vector<std::string> isa = parsed.AllIsa(catalog);
    if (isa.empty()) AddTerm(filter, "trim(specs.isa) = ?", "");
    for (const std::string& feature : isa) AddTerm(filter, "instr(specs.isa, ?)", absl::StrCat(" ", feature, " "));
  }
  return filter;
}

SqlFilter RestrictToValue(SqlFilter filter, absl::string_view column, const std::string& value) {
  if (!value.empty()) AddTerm(filter, absl::StrCat(column, " = ?"), value);
  return filter;
}

absl::StatusOr<PageRequest> PageRequest::FromRequest(int size, const std::string& token) {
  PageRequest page;
  if (size < 0) return absl::InvalidArgumentError("page_size is negative; leave it out, or give 1 to 1000");
  if (size > 0) page.size = std::min(size, kMaxPageSize);
  if (!token.empty() && (!absl::SimpleAtoi(token, &page.below) || page.below <= 0)) {
    return absl::InvalidArgumentError(Quoted(token) + " is not a page token; pass the previous page's next_page_token");
  }
  return page;
}

absl::StatusOr<RowIdPage> ListPage(Database& database, absl::string_view select, absl::string_view column,
                                   SqlFilter filter, const PageRequest& page) {
  filter.values.emplace(filter.values.begin(), page.below);
  filter.values.emplace_back(page.size + 1);  // The extra row shows whether there is another page.
  RowIdPage result;
  RETURN_IF_ERROR(database.Query(
      absl::StrCat(select, " WHERE ", column, " < ?", filter.terms, " ORDER BY ", column, " DESC LIMIT ?"),
      filter.values, [&](SqlRow& row) { result.row_ids.push_back(row.Integer()); }));
  if (std::ssize(result.row_ids) > page.size) {
    result.row_ids.pop_back();
    result.next_token = std::to_string(result.row_ids.back());
  }
  return result;
}

}  // namespace wheelfarm
