# The wheelfarm command, lowest layer first. The headers of gRPC and CLI11 are slow to compile, so only cli/client
# includes gRPC and only cli/commands includes CLI11.
wheelfarm_library(cli/client USES common/rpc)
wheelfarm_library(cli/output USES common/format common/resolver)
wheelfarm_library(cli/admin USES common/net common/program common/state)
wheelfarm_library(cli/compare USES common/checks common/resolver)
wheelfarm_library(cli/login USES cli/client)
wheelfarm_library(cli/private_farm USES cli/client common/program common/state)
wheelfarm_library(cli/request USES cli/client common/machine common/resolver)
wheelfarm_library(cli/workflow USES cli/output cli/private_farm cli/request)
wheelfarm_library(cli/commands USES cli/admin cli/compare cli/login cli/workflow common/diagnosis)
wheelfarm_program(wheelfarm cli USES cli/commands)
