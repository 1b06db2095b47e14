/* Square cooperative matrices: F16 operands and F32 sums. They are loaded from and stored to arrays
 * of uvec4. Compilers from before the KHR extension, as Debian 12's is, have NVIDIA's. */
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#extension GL_KHR_memory_scope_semantics : require

#ifdef INGOT_VULKAN_KHR_MATRICES
#extension GL_KHR_cooperative_matrix : require
#define MATRIX_OF(type, use) coopmat<type, gl_ScopeSubgroup, MATRIX_SIDE, MATRIX_SIDE, use>
#define left_matrix MATRIX_OF(float16_t, gl_MatrixUseA)
#define right_matrix MATRIX_OF(float16_t, gl_MatrixUseB)
#define sum_matrix MATRIX_OF(float, gl_MatrixUseAccumulator)
#define BY_ROWS gl_CooperativeMatrixLayoutRowMajor
#define BY_COLUMNS gl_CooperativeMatrixLayoutColumnMajor
#else
#extension GL_NV_cooperative_matrix : require
#define left_matrix fcoopmatNV<16, gl_ScopeSubgroup, MATRIX_SIDE, MATRIX_SIDE>
#define right_matrix left_matrix
#define sum_matrix fcoopmatNV<32, gl_ScopeSubgroup, MATRIX_SIDE, MATRIX_SIDE>
#define BY_ROWS false
#define BY_COLUMNS true
#define coopMatLoad coopMatLoadNV
#define coopMatStore coopMatStoreNV
#define coopMatMulAdd coopMatMulAddNV
#endif
