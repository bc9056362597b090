#include "common/base/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "common/base/status.h"

namespace wheelfarm {

absl::StatusOr<MappedFile> MappedFile::Open(const fs::path& path) {
  ASSIGN_OR_RETURN(const Fd file, OpenFile(path, O_RDONLY | O_NONBLOCK));  // A pipe would wait for its writer.
  struct stat info {};
  if (fstat(file.get(), &info) != 0) return SystemError(errno, "cannot size " + path.string());
  if (!S_ISREG(info.st_mode))
    return absl::InvalidArgumentError(S_ISDIR(info.st_mode) ? "it is a directory" : "it is no plain file");
  if (info.st_size == 0) return MappedFile({});
  void* start = mmap(nullptr, info.st_size, PROT_READ, MAP_PRIVATE, file.get(), 0);
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the system's own constant.
  if (start == MAP_FAILED) return SystemError(errno, "cannot map " + path.string());
  return MappedFile({static_cast<const char*>(start), static_cast<std::size_t>(info.st_size)});
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) munmap(const_cast<char*>(bytes_.data()), bytes_.size());
}

}  // namespace wheelfarm
