#include "extension/offload/settings.h"

#include <dlfcn.h>

#include <climits>
#include <filesystem>

#include "extension/pg/base.h"
#include "search/recall.h"

extern "C" {
#include <utils/guc.h>
}

namespace pgexact::settings {

int offload = offload_auto;
bool scan_node = true;
bool start_worker = true;
int debug_way = 0;
int batch_memory_kb = 64 * 1024;
int request_timeout_ms = 10'000;

namespace {

double recall = 1;
int exact_searches = 0;
int device = 0;
char* worker_path = nullptr;
char* cards = nullptr;
char* spill_directory = nullptr;
int threads = 0;
int device_memory_mb = 0;
int host_memory_mb = 0;
int pinned_memory_mb = 0;

constexpr config_enum_entry offload_values[] = {{"auto", offload_auto, false},
                                                {"off", offload_off, false},
                                                {"always", offload_always, false},
                                                {"required", offload_required, false},
                                                {nullptr, 0, false}};

constexpr config_enum_entry device_values[] = {{"auto", 0, false},   {"cuda", 1, false},
                                               {"vulkan", 2, false}, {"opencl", 3, false},
                                               {"cpu", 4, false},    {nullptr, 0, false}};

// In the order of cost::ForcedWay.
constexpr config_enum_entry way_values[] = {{"auto", 0, false},         {"index", 1, false},
                                            {"masked_index", 2, false}, {"listed_rows", 3, false},
                                            {"table", 4, false},        {"parallel", 5, false},
                                            {nullptr, 0, false}};

bool check_cards(char** value, void** /*extra*/, GucSource /*source*/) {
  if (strspn(*value, "0123456789, ") == strlen(*value)) return true;
  GUC_check_errdetail("The value must be a comma-separated list of numbers.");
  return false;
}

void define_enum(const char* name, const char* summary, int& value, const config_enum_entry* values,
                 GucContext context) {
  DefineCustomEnumVariable(name, summary, nullptr, &value, value, values, context, 0, nullptr,
                           nullptr, nullptr);
}

void define_int(const char* name, const char* summary, int& value, int least, int most,
                GucContext context, int unit) {
  DefineCustomIntVariable(name, summary, nullptr, &value, value, least, most, context, unit,
                          nullptr, nullptr, nullptr);
}

}  // namespace

double recall_target() { return exact_searches > 0 ? 1 : recall; }
ExactSearches::ExactSearches() { ++exact_searches; }
ExactSearches::~ExactSearches() { --exact_searches; }

void define() {
  DefineCustomRealVariable(
      "pgexact.recall", "Sets the share of the true nearest rows that a search must return.",
      "Under 1, a search with a LIMIT may miss rows, and is faster.", &recall, recall, least_recall,
      1, PGC_USERSET, GUC_EXPLAIN, nullptr, nullptr, nullptr);
  define_enum("pgexact.offload", "Chooses when work goes to the worker.", offload, offload_values,
              PGC_USERSET);
  DefineCustomBoolVariable("pgexact.enable_scan_node",
                           "Enables the planner's use of pgexact's scan node.",
                           "Without it, an exact index serves only plain index scans.", &scan_node,
                           scan_node, PGC_USERSET, GUC_EXPLAIN, nullptr, nullptr, nullptr);
  define_enum("pgexact.debug_way", "Forces the scan node's way of searching, for tests.", debug_way,
              way_values, PGC_USERSET);
  define_int("pgexact.batch_memory", "Sets the memory for one block of a join's queries.",
             batch_memory_kb, 64, MAX_KILOBYTES, PGC_USERSET, GUC_UNIT_KB);
  define_int("pgexact.request_timeout",
             "Sets how long the worker may make no progress on a request.", request_timeout_ms, 1,
             INT_MAX, PGC_SUSET, GUC_UNIT_MS);
  DefineCustomBoolVariable("pgexact.start_worker", "Allows the worker process to run.",
                           "Without it, all work runs in the backend.", &start_worker, start_worker,
                           PGC_SIGHUP, 0, nullptr, nullptr, nullptr);
  DefineCustomStringVariable(
      "pgexact.worker_path", "Names the worker's program; empty is the one beside the library.",
      nullptr, &worker_path, "", PGC_SIGHUP, GUC_SUPERUSER_ONLY, nullptr, nullptr, nullptr);
  define_enum("pgexact.device", "Chooses what the worker computes on.", device, device_values,
              PGC_SIGHUP);
  DefineCustomStringVariable("pgexact.cards", "Lists the GPUs to use, by number; empty is all.",
                             nullptr, &cards, "", PGC_SIGHUP, 0, check_cards, nullptr, nullptr);
  define_int("pgexact.threads", "Sets the threads of the cpu device; 0 is one a core.", threads, 0,
             1024, PGC_SIGHUP, 0);
  define_int("pgexact.device_memory", "Limits the worker's device memory; 0 is automatic.",
             device_memory_mb, 0, INT_MAX, PGC_SIGHUP, GUC_UNIT_MB);
  define_int("pgexact.host_memory", "Limits what the worker keeps beside its GPUs; 0 is automatic.",
             host_memory_mb, 0, INT_MAX, PGC_SIGHUP, GUC_UNIT_MB);
  define_int("pgexact.pinned_memory", "Limits the worker's pinned host memory; 0 is automatic.",
             pinned_memory_mb, 0, INT_MAX, PGC_SIGHUP, GUC_UNIT_MB);
  DefineCustomStringVariable("pgexact.spill_directory",
                             "Names the folder for indexes that do not fit in the worker's memory.",
                             "It is relative to the data directory. Empty leaves them to backends.",
                             &spill_directory, ".", PGC_SIGHUP, GUC_SUPERUSER_ONLY, nullptr,
                             nullptr, nullptr);
  MarkGUCPrefixReserved("pgexact");
}

std::vector<std::string> worker_command() {
  Dl_info library{};
  dladdr(&worker_path, &library);
  const auto beside_library =
      std::filesystem::path(library.dli_fname).replace_filename("pgexact-worker");
  return {*worker_path != 0 ? worker_path : beside_library.string(),
          std::string("--device=") + device_values[device].name,
          std::string("--cards=") + cards,
          "--threads=" + std::to_string(threads),
          "--device-mb=" + std::to_string(device_memory_mb),
          "--host-mb=" + std::to_string(host_memory_mb),
          std::string("--spill-dir=") + spill_directory,
          "--pinned-mb=" + std::to_string(pinned_memory_mb)};
}

}  // namespace pgexact::settings
