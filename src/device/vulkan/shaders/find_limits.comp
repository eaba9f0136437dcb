// A thread takes one seed, which is its query's limit if as many are under it as are wanted.
#version 460
#extension GL_GOOGLE_include_directive : require
#include "short_pass.glsl"

shared Candidate others[group_threads];

void main() {
  if (work_group >= work_groups) return;
  const uint query = work_group * group_threads / pass.bins;
  const Candidate own = seed(query, work_group * group_threads % pass.bins + lane);
  uint under = 0;
  for (uint first = 0; first < pass.bins; first += group_threads) {
    others[lane] = seed(query, first + lane);
    barrier();
    for (uint i = 0; i < group_threads; ++i) under += precedes(others[i], own) ? 1 : 0;
    barrier();
  }
  if (own != no_candidate && under == queries[query].wanted) queries[query].limit = own;
}
