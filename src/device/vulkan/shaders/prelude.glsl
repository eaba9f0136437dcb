// The start of every shader: float32 rules, GLSL's side of util/portable.h and search/candidate.h,
// and the formulas that all devices share. Only matrix_screen.comp uses subgroups.
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_spirv_intrinsics : require

// The bounds count on both. Without these modes a driver may assume that floats are finite, and may
// round towards zero.
spirv_execution_mode(capabilities = [4466], 4461, 32);  // SignedZeroInfNanPreserve
spirv_execution_mode(capabilities = [4467], 4462, 32);  // RoundingModeRTE

// `precise` forbids fusing and reordering, so that every shader gives a slot the same bound.
#define PGEXACT_PORTABLE precise
#define PGEXACT_CONSTANT const
#define PGEXACT_STRUCT(name) struct name
#define PGEXACT_CAST(type, value) type(value)
#define PGEXACT_BEGIN_NAMESPACE
#define PGEXACT_END_NAMESPACE
#define int32_t int
#define uint32_t uint
#define as_uint floatBitsToUint
#define as_float uintBitsToFloat
#define fabsf abs
#define INFINITY as_float(0x7f800000u)
#define NAN as_float(0x7fc00000u)

bool is_nan(float value) { return (as_uint(value) & 0x7fffffffu) > 0x7f800000u; }

// GLSL's max() is undefined for NaN.
float fmaxf(float a, float b) { return is_nan(a) || a < b ? b : a; }

// Never above the true root, though Vulkan's may err by 4.5 units in the last place.
precise float sqrtf(float value) { return sqrt(value) * (1 - 1.0 / (1 << 20)); }

// A 64-bit number is a uvec2, with its low half in x.
bool precedes(uvec2 a, uvec2 b) { return a.y < b.y || (a.y == b.y && a.x < b.x); }

#define Candidate uvec2
const uint no_key = 0xffffffffu;
const Candidate no_candidate = Candidate(no_key);

// A key is the high half of a candidate.
uint key_for(float bound) {
  const uint bits = as_uint(is_nan(bound) ? -INFINITY : bound);
  return bits ^ (bits >> 31 != 0 ? 0xffffffffu : 0x80000000u);
}

float bound_for(uint key) { return as_float(key ^ (key >> 31 != 0 ? 0x80000000u : 0xffffffffu)); }

Candidate make_candidate(float bound, uint slot) { return Candidate(slot, key_for(bound)); }

#include "formulas.glsl"

// The dot product of two words of signed bytes.
#if HAS_DOT_PRODUCT
spirv_instruction(extensions = ["SPV_KHR_integer_dot_product"], capabilities = [6018, 6019], id = 4450)
int signed_dot(uint a, uint b, spirv_literal int packed_format);

int byte_dot(uint a, uint b) { return signed_dot(a, b, 0); }
#else
ivec4 bytes_of(uint word) { return ivec4(word) << ivec4(24, 16, 8, 0) >> 24; }

int byte_dot(uint a, uint b) {
  const ivec4 products = bytes_of(a) * bytes_of(b);
  return products.x + products.y + products.z + products.w;
}
#endif

int add_chunk_dot(int sum, uvec4 a, uvec4 b) {
  return sum + byte_dot(a.x, b.x) + byte_dot(a.y, b.y) + byte_dot(a.z, b.z) + byte_dot(a.w, b.w);
}

// A long launch is folded into rows, whose last may have work groups to spare. Those must return.
#define ARGUMENTS(type, name) \
  layout(push_constant) uniform Launch { uint work_groups; type name; }
#define work_group (gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x)
#define lane gl_LocalInvocationID.x

layout(local_size_x_id = 0) in;
