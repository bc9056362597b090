#include "common/wheel/zip_archive.h"

#include <absl/strings/str_cat.h>
#include <zip.h>

#include "common/base/status.h"

namespace wheelfarm {

ZipArchive::ZipArchive(zip* archive) : archive_(archive, zip_discard) {}

absl::StatusOr<ZipArchive> ZipArchive::Open(const fs::path& path) {
  int code = 0;
  if (zip* archive = zip_open(path.c_str(), 0, &code)) return ZipArchive(archive);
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

absl::StatusOr<std::string> ZipArchive::Read(std::size_t member, int64_t max_bytes) const {
  const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> file(zip_fopen_index(archive_.get(), member, 0), zip_fclose);
  RETURN_IF_ERROR(Check(file != nullptr));
  std::string contents;
  std::string piece(64 << 10, '\0');
  while (std::ssize(contents) <= max_bytes) {
    const zip_int64_t count = zip_fread(file.get(), piece.data(), piece.size());
    if (count < 0) return absl::InvalidArgumentError(zip_file_strerror(file.get()));
    if (count == 0) return contents;
    contents.append(piece, 0, count);
  }
  return absl::InvalidArgumentError(absl::StrCat("a metadata file is larger than ", max_bytes, " bytes"));
}

absl::Status ZipArchive::Rename(std::size_t member, const std::string& name) {
  return Check(zip_file_rename(archive_.get(), member, name.c_str(), ZIP_FL_ENC_UTF_8) == 0);
}

absl::Status ZipArchive::Replace(std::size_t member, std::string contents) {
  constexpr zip_uint16_t kFirstOf1980 = (1 << 5) | 1;
  constexpr zip_uint32_t kPlainFile = 0100644U << 16;
  const std::string& kept = new_contents_.emplace_back(std::move(contents));
  zip_source_t* source = zip_source_buffer(archive_.get(), kept.data(), kept.size(), 0);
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
