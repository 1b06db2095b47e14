/* Square cooperative matrices: F16 operands and F32 sums. They are loaded from and stored to arrays
 * of uvec4. backends/vulkan/matrices.h says why they are written in NVIDIA's extension, of which
 * only loads, stores, products and construction may be used. Include this before the dialect. */
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#extension GL_EXT_spirv_intrinsics : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_NV_cooperative_matrix : require
#pragma use_vulkan_memory_model

layout(constant_id = 5) const uint MATRIX_SIDE = 16u;
/* A right operand is told from a left one by having two different constants for its sides. */
const uint RIGHT_SIDE = MATRIX_SIDE + 0u;

#define left_matrix fcoopmatNV<16, gl_ScopeSubgroup, MATRIX_SIDE, MATRIX_SIDE>
#define right_matrix fcoopmatNV<16, gl_ScopeSubgroup, MATRIX_SIDE, RIGHT_SIDE>
#define sum_matrix fcoopmatNV<32, gl_ScopeSubgroup, MATRIX_SIDE, RIGHT_SIDE>
#define BY_ROWS false
#define BY_COLUMNS true

/* OpFMul */
spirv_instruction(id = 133) sum_matrix multiply_elements(sum_matrix x, sum_matrix y);
