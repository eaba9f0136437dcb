// Copies the first words of the input, where the counters are, to the output on the host.
#version 460
#extension GL_GOOGLE_include_directive : require
#include "prelude.glsl"

ARGUMENTS(uint, count);
layout(binding = 0) readonly buffer Input { uint input_words[]; };
layout(binding = 1) writeonly buffer Output { uint output_words[]; };

void main() {
  for (uint i = lane; i < count; i += group_threads) output_words[i] = input_words[i];
}
