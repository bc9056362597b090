#include "worker/local_store/parts_folder.h"

#include <absl/strings/str_cat.h>
#include <re2/re2.h>
#include <sys/stat.h>

#include <set>

#include "common/base/digest.h"
#include "common/base/text.h"
#include "worker/local_store/local_store.h"

namespace wheelfarm {
namespace {

void ReadName(const std::string& name, v1::Layer& layer) {
  // NVIDIA's name for an old cuDNN gives CUDA's version first.
  static const RE2 kOldCudnn(R"(cudnn-(\d+\.\d+)-linux-x64-v(\d+(?:\.\d+)*).*)");
  static const RE2 kPart(
      R"(c?(bazel|python|cuda|cudnn|nccl|tensorrt|mpi)[-_ ]?(?:linux-x86_64-)?v?(\d+(?:\.\d+)*)(.*))");
  // The last two are the names of LLVM's own releases.
  static const RE2 kCompiler(R"((gcc|clang|clang\+llvm|llvm)[-_ ](\d+(?:\.\d+)*).*)");
  static const RE2 kForCuda(R"(cuda-?(\d+(?:\.\d+)?))");
  std::string rest;
  if (RE2::FullMatch(name, kOldCudnn, layer.mutable_cuda(), layer.mutable_version())) {
    layer.set_part("cudnn");
  } else if (RE2::FullMatch(name, kPart, layer.mutable_part(), layer.mutable_version(), &rest)) {
    RE2::PartialMatch(rest, kForCuda, layer.mutable_cuda());
  } else if (std::string maker; RE2::FullMatch(name, kCompiler, &maker, layer.mutable_version())) {
    layer.set_part(maker == "gcc" ? "gcc" : "clang");
  } else {
    layer.set_part(layer_part::kRoot);
  }
}

std::string Stamp(const fs::path& entry) {
  std::set<std::string> lines;
  const auto add = [&](const fs::path& path, auto examine) {
    if (struct stat file{}; examine(path.c_str(), &file) == 0 && !S_ISDIR(file.st_mode)) {
      lines.insert(absl::StrCat(path.lexically_relative(entry).string(), " ", file.st_mode, " ", file.st_size, " ",
                                file.st_mtim.tv_sec, ".", file.st_mtim.tv_nsec));
    }
  };
  add(entry, stat);
  std::error_code error;
  for (fs::recursive_directory_iterator walk(entry, fs::directory_options::skip_permission_denied, error);
       !error && walk != fs::recursive_directory_iterator(); walk.increment(error)) {
    add(walk->path(), lstat);
  }
  Sha256 hash;
  for (const std::string& line : lines) hash.Add(line + "\n");
  return hash.FinishHex();
}

}  // namespace

std::optional<v1::Layer> FolderLayer(const fs::path& entry) {
  static const RE2 kIgnoredName(R"(\..*|.*\.(sha256|sig|asc|md5|txt|md|part|partial|crdownload|tmp)|lost\+found)");
  const std::string name = entry.filename();
  if (name != PrintableLine(name) || RE2::FullMatch(LowerAndTrim(name), kIgnoredName) || !PathExists(entry))
    return std::nullopt;
  v1::Layer layer;
  ReadName(LowerAndTrim(name), layer);
  layer.add_origins()->set_folder(name);
  layer.set_key(Sha256Hex(name + Stamp(entry)).substr(0, 32));
  return layer;
}

}  // namespace wheelfarm
