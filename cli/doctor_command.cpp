#include <nlohmann/json.hpp>
#include <sstream>

#include "commands.h"
#include "console.h"
#include "core/text.h"
#include "ortlane/runtime.h"
#include "tools/doctor.h"

namespace ortlane {
namespace {

void print_findings(const Diagnosis& diagnosis) {
  for (const auto& [subject, ok, detail] : diagnosis.findings) {
    std::string head = format("{:<8}{:<20}", ok ? "ok" : "missing", printable(subject));
    std::istringstream lines(detail);
    for (std::string line; std::getline(lines, line); head.assign(head.size(), ' ')) {
      print(format("{}{}\n", head, printable(line)));
    }
  }
  if (diagnosis.cuda_works) return print("\nModels run on the GPU.\n");
  if (diagnosis.directml_works) return print("\nModels run on the GPU, through DirectML.\n");
  print(diagnosis.cpu_works ? "\nModels run on the CPU. A GPU needs what is missing above.\n"
                            : "\nNo model can run until ONNX Runtime works.\n");
}

}  // namespace

int doctor_command(const DoctorArguments& arguments) {
  const Diagnosis diagnosis = diagnose();
  if (arguments.json) {
    Json findings = Json::array();
    for (const auto& [subject, ok, detail] : diagnosis.findings) {
      findings.push_back({{"subject", subject}, {"ok", ok}, {"detail", detail}});
    }
    print_json({{"version", 1},
                {"ortlane", version()},
                {"cpu_works", diagnosis.cpu_works},
                {"cuda_works", diagnosis.cuda_works},
                {"directml_works", diagnosis.directml_works},
                {"findings", findings}});
  } else {
    print_findings(diagnosis);
  }
  return diagnosis.cpu_works ? kExitDone : kExitFailed;
}

}  // namespace ortlane
