#include "ipc/shared_area.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <boost/interprocess/mapped_region.hpp>

namespace pgexact::ipc {
namespace {

namespace bip = boost::interprocess;

constexpr size_t area_bytes = input_bytes + output_bytes;
constexpr int seals = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL;

// A descriptor, as Boost.Interprocess wants something to map.
struct Mappable {
  int fd;
  bip::mapping_handle_t get_mapping_handle() const {
    return bip::ipcdetail::mapping_handle_from_file_handle(fd);
  }
};

}  // namespace

Descriptor SharedArea::create() {
  Descriptor memory(memfd_create("pgexact", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!memory || ftruncate(memory.get(), area_bytes) != 0 ||
      fcntl(memory.get(), F_ADD_SEALS, seals) != 0) {
    throw_system_error("create the shared area");
  }
  return memory;
}

SharedArea::SharedArea(const Descriptor& memory) {
  struct stat status {};
  const int found = fcntl(memory.get(), F_GET_SEALS);
  require(found >= 0 && (found & seals) == seals && fstat(memory.get(), &status) == 0 &&
              status.st_size == area_bytes,
          "shared area is not sealed at the right size");
  try {
    const auto region = std::make_shared<bip::mapped_region>(Mappable{memory.get()},
                                                             bip::read_write, 0, area_bytes);
    start_ = {region, static_cast<std::byte*>(region->get_address())};
  } catch (const bip::interprocess_exception& error) {
    throw ConnectionError(std::string("could not map the shared area: ") + error.what());
  }
}

}  // namespace pgexact::ipc
