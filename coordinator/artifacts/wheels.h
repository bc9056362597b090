// The farm's wheels, as its users see them.
#pragma once

#include <absl/status/statusor.h>

#include "coordinator/services/services.h"

namespace wheelfarm {

// Sets the wheel's index_url and, unless it is yanked, its pip_command.
void AddPipLinks(const std::string& public_url, v1::Wheel& wheel);

// Adds what follows from the farm's config: whether it is withheld, its caveats, its index and its pip line.
void AddDerivedFields(const Services& farm, v1::Wheel& wheel);
void AddDerivedFields(const Services& farm, v1::Job& job);

inline bool IsOnIndex(const v1::Wheel& wheel) {
  return wheel.state() == v1::Wheel::PUBLISHED || wheel.state() == v1::Wheel::YANKED;
}

// These return presented wheels. A name is an id, a file name, or "job-N" for the wheel that a job made.
absl::StatusOr<v1::Wheel> GetWheel(const Services& farm, const std::string& name);
absl::StatusOr<v1::ListWheelsResponse> ListWheels(const Services& farm, const v1::ListWheelsRequest& request);
absl::StatusOr<v1::Wheel> PinWheel(const Services& farm, const v1::MarkWheelRequest& request);
absl::StatusOr<v1::Wheel> YankWheel(const Services& farm, const Caller& caller, const v1::MarkWheelRequest& request);

// Or, if it is yanked, put it back.
bool MayYank(const Caller& caller, const v1::Wheel& wheel);

// NOT_FOUND, with the reason and the fix, if the wheel was removed or has lost that file.
absl::StatusOr<Fd> OpenFileOf(const Services& farm, const v1::Wheel& wheel, const std::string& sha256);

// Fails as CheckMayReadCode does.
absl::StatusOr<Fd> OpenProvenance(const Services& farm, const Caller& caller, const v1::Wheel& wheel);

absl::Status CheckMayDownload(const Services& farm, const Caller& caller, const v1::Wheel& wheel);

// Opens the wheel itself, if the caller may have it, and notes the download.
absl::StatusOr<Fd> StartDownload(const Services& farm, const Caller& caller, const v1::Wheel& wheel);

// For retention. A failure is of no consequence to the download.
void RecordDownload(const Services& farm, const v1::Wheel& wheel);

}  // namespace wheelfarm
