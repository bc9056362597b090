// gRPC's own reflection service would parse a request of any size, from anyone.
#include <google/protobuf/descriptor.pb.h>

#include <set>

#include "coordinator/rpc/service.h"
#include "grpc/reflection/v1alpha/reflection.pb.h"

namespace wheelfarm {
namespace {

namespace pb = google::protobuf;
using Request = grpc::reflection::v1alpha::ServerReflectionRequest;
using Response = grpc::reflection::v1alpha::ServerReflectionResponse;

constexpr std::size_t kMaxReflectionRequestBytes = 16 << 10;

// Clients expect the file first, and then all that it imports.
void AddWithImports(const pb::FileDescriptor& first, Response& response) {
  std::vector<const pb::FileDescriptor*> waiting = {&first};
  std::set<const pb::FileDescriptor*> added;
  while (!waiting.empty()) {
    const pb::FileDescriptor* file = waiting.back();
    waiting.pop_back();
    if (!added.insert(file).second) continue;
    pb::FileDescriptorProto description;
    file->CopyTo(&description);
    response.mutable_file_descriptor_response()->add_file_descriptor_proto(description.SerializeAsString());
    for (int index = 0; index < file->dependency_count(); ++index) waiting.push_back(file->dependency(index));
  }
}

Response Answer(const Request& request) {
  const pb::DescriptorPool& pool = *pb::DescriptorPool::generated_pool();
  Response response;
  response.set_valid_host(request.host());
  *response.mutable_original_request() = request;
  const pb::FileDescriptor* file = request.has_file_by_filename()
                                       ? pool.FindFileByName(request.file_by_filename())
                                       : pool.FindFileContainingSymbol(request.file_containing_symbol());
  if (file != nullptr) {
    AddWithImports(*file, response);
  } else if (request.has_list_services()) {
    for (const char* name : {kFarmService, kWorkersService, kHealthService, kReflectionService})
      response.mutable_list_services_response()->add_service()->set_name(name);
  } else if (pool.FindMessageTypeByName(request.all_extension_numbers_of_type()) != nullptr) {
    response.mutable_all_extension_numbers_response()->set_base_type_name(request.all_extension_numbers_of_type());
  } else {
    response.mutable_error_response()->set_error_code(grpc::NOT_FOUND);
    response.mutable_error_response()->set_error_message("there is no such file, symbol or extension");
  }
  return response;
}

}  // namespace

void AddReflectionMethods(Service& service) {
  const auto serve = [](const CallContext& call) -> absl::Status {
    while (true) {
      Request request;
      ASSIGN_OR_RETURN(const bool has_request, call.Receive(request));
      if (!has_request) return absl::OkStatus();
      RETURN_IF_ERROR(call.Send(Answer(request)));
    }
  };
  service.AddRaw({.name = "ServerReflectionInfo", .max_bytes = kMaxReflectionRequestBytes}, serve);
}

}  // namespace wheelfarm
