// Times a cosine top 10 with both sides already on the device. Prints the seconds of the first
// run, which may project the vectors; the best of three more; the dimensions that it screened on;
// and the last query's neighbours.
//
//   join_bench DEVICE FILE DIMS QUERIES    the file has the float32 queries, then the rows
#include <filesystem>
#include <fstream>
#include <iostream>

#include "jobs/job.h"
#include "jobs/top_k.h"
#include "util/stopwatch.h"
#include "worker/devices.h"

int main(int argc, char** argv) try {
  using namespace pgexact;
  if (argc != 5) throw std::invalid_argument("usage: join_bench DEVICE FILE DIMS QUERIES");
  const std::unique_ptr<Device> device = std::move(open_devices({argv[1]}).devices[0]);
  const Shape shape{Element::float32, std::stoul(argv[3])};
  const size_t queries = std::stoul(argv[4]);
  const JobSpec spec{Output::neighbours, Metric::cosine, shape, queries,
                     std::filesystem::file_size(argv[2]) / shape.row_bytes() - queries};
  Job job(device->joins(), spec, [] {});
  std::ifstream file(argv[2], std::ios::binary);
  std::vector<std::byte> tile(max_tile_bytes);
  for (const Side side : {Side::queries, Side::candidates}) {
    while (job.size(side) < spec.capacity(side)) {
      const Rows rows{
          tile.data(),
          std::min(tile.size() / shape.row_bytes(), spec.capacity(side) - job.size(side)), shape};
      file.read(reinterpret_cast<char*>(tile.data()), std::ssize(rows.bytes()));
      job.fill({side, job.size(side), {rows}});
    }
  }

  const std::vector<double> cutoffs(queries, INFINITY);
  StepResult result;
  const auto run = [&] { result = job.run({{0, queries}, {0, spec.rows}, 10, cutoffs}); };
  std::cout << best_time(1, run) << ' ' << best_time(3, run) << ' ' << job.screened_dims();
  std::vector<Neighbour> last;
  for (const Match& match : result.matches) {
    if (match.query == queries - 1) last.push_back({match.distance, match.row});
  }
  std::sort(last.begin(), last.end());
  for (const Neighbour& neighbour : last) std::cout << ' ' << neighbour.row;
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
