#include "common/wheel/zip_archive.h"

#include <absl/strings/str_cat.h>
#include <zip.h>

#include "common/base/files.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/wheel/zip_layout.h"

namespace wheelfarm {

absl::StatusOr<ZipArchive> ZipArchive::Open(const fs::path& path) {
  ASSIGN_OR_RETURN(const MappedFile file, MappedFile::Open(path));
  RETURN_IF_ERROR(CheckZipLayout(file.bytes()));
  ASSIGN_OR_RETURN(Handle archive, OpenHandle(path));
  return ZipArchive(path, std::move(archive));
}

absl::StatusOr<ZipArchive::Handle> ZipArchive::OpenHandle(const fs::path& path) {
  int code = 0;
  if (zip* archive = zip_open(path.c_str(), 0, &code)) return Handle(archive, zip_discard);
  zip_error_t error;
  zip_error_init_with_code(&error, code);
  const std::string message = zip_error_strerror(&error);
  zip_error_fini(&error);
  return absl::InvalidArgumentError(message);
}

absl::Status ZipArchive::Check(bool succeeded) const {
  if (succeeded) return absl::OkStatus();
  const zip_error_t* error = zip_get_error(archive_.get());
  if (zip_error_system_type(error) == ZIP_ET_SYS)
    return SystemError(zip_error_code_system(error), "cannot rewrite a zip file");
  return absl::InvalidArgumentError(zip_strerror(archive_.get()));
}

std::vector<std::string> ZipArchive::Names() const {
  std::vector<std::string> names(zip_get_num_entries(archive_.get(), 0));
  for (std::size_t member = 0; member < names.size(); ++member) {
    if (const char* name = zip_get_name(archive_.get(), member, 0)) names[member] = name;
  }
  return names;
}

int64_t ZipArchive::SizeOf(std::size_t member) const {
  zip_stat_t stat;
  return zip_stat_index(archive_.get(), member, 0, &stat) == 0 ? static_cast<int64_t>(stat.size) : 0;
}

absl::StatusOr<ZipArchive::Handle> ZipArchive::TakeReader() const {
  const MutexLock lock(readers_->mutex);
  if (readers_->idle.empty()) return OpenHandle(path_);
  Handle reader = std::move(readers_->idle.back());
  readers_->idle.pop_back();
  return reader;
}

absl::Status ZipArchive::Stream(std::size_t member, ByteSink sink) const {
  ASSIGN_OR_RETURN(Handle reader, TakeReader());
  const auto damaged = [&](absl::string_view how) {
    const std::string name = PrintableLine(absl::NullSafeStringView(zip_get_name(reader.get(), member, 0)), 200);
    return absl::InvalidArgumentError(absl::StrCat("its member '", name, "' is damaged: ", how));
  };
  zip_stat_t stat;
  std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> file(zip_fopen_index(reader.get(), member, 0), zip_fclose);
  if (file == nullptr || zip_stat_index(reader.get(), member, 0, &stat) != 0)
    return damaged(zip_strerror(reader.get()));
  std::string piece(std::min<uint64_t>(stat.size + 1, 256 << 10), '\0');
  for (uint64_t left = stat.size;;) {
    const zip_int64_t count = zip_fread(file.get(), piece.data(), piece.size());
    if (count < 0) return damaged(zip_file_strerror(file.get()));
    if (static_cast<uint64_t>(count) > left || (count == 0 && left > 0)) return damaged("it is not of its stated size");
    if (count == 0) break;
    left -= count;
    RETURN_IF_ERROR(sink({piece.data(), static_cast<std::size_t>(count)}));
  }
  file.reset();
  const MutexLock lock(readers_->mutex);
  readers_->idle.push_back(std::move(reader));
  return absl::OkStatus();
}

absl::StatusOr<std::string> ZipArchive::Read(std::size_t member, int64_t max_bytes) const {
  if (SizeOf(member) > max_bytes)
    return absl::InvalidArgumentError(absl::StrCat("a metadata file is larger than ", max_bytes, " bytes"));
  std::string contents;
  RETURN_IF_ERROR(Stream(member, [&](absl::string_view piece) {
    absl::StrAppend(&contents, piece);
    return absl::OkStatus();
  }));
  return contents;
}

absl::Status ZipArchive::Rename(std::size_t member, const std::string& name) {
  return Check(zip_file_rename(archive_.get(), member, name.c_str(), ZIP_FL_ENC_UTF_8) == 0);
}

absl::Status ZipArchive::Replace(std::size_t member, std::string contents) {
  constexpr zip_uint16_t kFirstOf1980 = (1 << 5) | 1;
  constexpr zip_uint32_t kPlainFile = 0100644U << 16;
  const std::string& stored = new_contents_.emplace_back(std::move(contents));
  zip_source_t* source = zip_source_buffer(archive_.get(), stored.data(), stored.size(), 0);
  const bool replaced = source != nullptr && zip_file_replace(archive_.get(), member, source, 0) == 0;
  if (!replaced) zip_source_free(source);
  return Check(replaced && zip_file_set_dostime(archive_.get(), member, 0, kFirstOf1980, 0) == 0 &&
               zip_file_set_external_attributes(archive_.get(), member, 0, ZIP_OPSYS_UNIX, kPlainFile) == 0);
}

absl::Status ZipArchive::Remove(std::size_t member) { return Check(zip_delete(archive_.get(), member) == 0); }

absl::Status ZipArchive::Save() && {
  RETURN_IF_ERROR(Check(zip_close(archive_.get()) == 0));
  static_cast<void>(archive_.release());  // NOLINT(bugprone-unused-return-value): zip_close freed it.
  return absl::OkStatus();
}

}  // namespace wheelfarm
