// Reads the catalog's [[toolchain]] and [[layer]] tables.
#include <absl/algorithm/container.h>
#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>

#include <set>

#include "common/base/digest.h"
#include "common/base/text.h"
#include "common/catalog/loader.h"
#include "common/catalog/parts.h"

namespace wheelfarm {
namespace {

bool IsOneWord(absl::string_view text) {
  return !text.empty() && text.front() != '-' && absl::c_all_of(text, absl::ascii_isgraph);
}

RootDefinition ReadRoot(const ConfigFile& table, const std::string& applies_to, const Catalog& catalog) {
  const RootDefinition* base = catalog.FindRoot(table.Text("like"));
  if (base == nullptr && table.Has("like")) table.Reject("like", "must be the name of an earlier toolchain");
  RootDefinition root = base == nullptr ? RootDefinition() : *base;
  root.name = table.RequiredText("name");
  if (!IsValidName(root.name) || root.name == kHostToolchain) {
    table.Reject("name", "must be 1 to 64 letters, digits, dots or dashes, and not \"host\"");
  }
  if (!applies_to.empty()) root.scope.project = applies_to;
  if (table.Has("tf")) root.scope.tf = ReadRange(table, "tf");
  root.is_default = table.Boolean("default", root.is_default);
  if (base == nullptr || table.Has("image") || table.Has("folder")) {
    root.image = std::string(absl::StripPrefix(table.Text("image"), "docker://"));
    root.folder = table.Text("folder");
  }
  if (root.image.empty() == root.folder.empty()) table.Reject("image", "or folder must be given, and not both");
  if (!root.image.empty() && !IsOneWord(root.image)) table.Reject("image", "must look like \"ubuntu:22.04\"");
  if (!root.folder.empty() && !IsValidName(root.folder)) {
    table.Reject("folder", "must be the name of an entry in a worker's parts folder, not a path");
  }
  if (table.Has("cuda_clang")) root.cuda_clang = ReadRange(table, "cuda_clang");
  if (table.Has("setup")) root.setup = table.Texts("setup");
  for (const PartInfo& part : kParts) {
    root.offers[part.name] = ReadVersions(table, part.name, root.offers[part.name]);
    if (const std::string key = absl::StrCat(part.name, "_setup"); table.Has(key))
      root.setup_by_part[part.name] = table.Texts(key);
  }
  if (root.offers["gcc"].empty() && root.offers["clang"].empty()) {
    table.Reject("gcc", "or clang must list the versions that the root has");
  }
  return root;
}

void ReadDownload(const ConfigFile& table, v1::Origin::Download& download) {
  for (const std::string& url : table.Texts("url")) {
    if (!IsOneWord(url) || !(absl::StartsWith(url, "https://") || absl::StartsWith(url, "http://"))) {
      table.Reject("url", "must be an http or https URL; for a local file, use a worker's parts folder");
    }
    download.add_urls(url);
  }
  download.set_sha256(LowerAndTrim(table.Text("sha256")));
  if (table.Has("sha256") && !IsSha256Hex(download.sha256())) table.Reject("sha256", "must be 64 hex digits");
  if (download.urls().empty()) table.Reject("url", "or conda must be given");
}

LayerSource ReadLayerSource(const ConfigFile& table, const std::vector<std::string>& components) {
  LayerSource source{.part = LowerAndTrim(table.RequiredText("part")),
                     .version = ReadVersion(table, "version"),
                     .versions = ReadRange(table, "versions"),
                     .cuda = ReadRange(table, "cuda"),
                     .origin = {}};
  if (const PartInfo* part = FindPart(source.part); part == nullptr || !part->is_layer) {
    table.Reject("part", "must be bazel, python, gcc, clang, cuda, cudnn, nccl, tensorrt or mpi");
  }
  if (source.version.empty() != source.versions.has_bounds())
    table.Reject("version", "or versions must be given, and not both");
  for (const std::string& package : table.Texts("conda")) {
    if (!IsOneWord(package)) table.Reject("conda", "must be a list of packages, such as \"python=3.9\"");
    source.origin.mutable_conda()->add_packages(package);
  }
  if (source.origin.has_conda()) {
    if (table.Has("url")) table.Reject("url", "and conda need a [[layer]] each");
    return source;
  }
  v1::Origin::Download& download = *source.origin.mutable_download();
  ReadDownload(table, download);
  if (!download.urls().empty() && absl::EndsWith(download.urls(0), ".json")) {
    download.mutable_components()->Assign(components.begin(), components.end());
    if (source.part != "cuda") download.mutable_components()->Assign(&source.part, &source.part + 1);
  }
  return source;
}

}  // namespace

void ReadToolchainTables(const ConfigFile& file, const std::string& applies_to, Catalog& catalog) {
  std::set<std::string> names;
  for (const ConfigFile& table : file.Tables("toolchain")) {
    RootDefinition root = ReadRoot(table, applies_to, catalog);
    std::erase_if(catalog.roots, [&](const RootDefinition& earlier) { return earlier.name == root.name; });
    names.insert(root.name);
    catalog.roots.insert(catalog.roots.begin() + std::ssize(names) - 1, std::move(root));
  }
  for (const std::string& component : file.Texts("cuda_components")) catalog.cuda_components.push_back(component);
  std::vector<LayerSource> sources;
  for (const ConfigFile& table : file.Tables("layer"))
    sources.push_back(ReadLayerSource(table, catalog.cuda_components));
  catalog.layer_sources.insert(catalog.layer_sources.begin(), std::make_move_iterator(sources.begin()),
                               std::make_move_iterator(sources.end()));
}

}  // namespace wheelfarm
