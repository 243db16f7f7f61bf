"""Keys of `SessionOptions.add_session_config_entry`, which can be asked for but not listed."""


def _keys(prefix: str, names: str) -> frozenset[str]:
    return frozenset(f"{prefix}.{name}" for name in names.split())


# These ask for files, or for answers from the session itself. "0" and "" ask for nothing.
NEED_STOCK = _keys("ep", "context_enable share_ep_contexts") | _keys(
    "session",
    """collect_node_memory_stats_to_file compile_only debug_layout_transformation enable_profiling
    enable_moe_expert_counting enable_moe_expert_statistics optimized_model_filepath
    record_ep_graph_assignment_info""",
)

# These choose who holds memory, which ortlane decides.
OVERRIDDEN = _keys(
    "session",
    "use_env_allocators use_ort_model_bytes_directly use_ort_model_bytes_for_initializers",
)

EXTERNAL_DATA_FOLDER = "session.model_external_initializers_file_folder_path"

KNOWN = (
    NEED_STOCK
    | OVERRIDDEN
    | {EXTERNAL_DATA_FOLDER}
    | _keys(
        "session",
        """allow_released_opsets_only disable_aot_function_inlining disable_cpu_ep_fallback
        disable_double_qdq_remover disable_model_compile disable_prepacking
        disable_qdq_constant_folding disable_quant_qdq dynamic_block_base
        enable_dq_matmulnbits_fusion enable_quant_qdq_cleanup enable_saved_runtime_optimizations
        execution_mode fail_on_suboptimal_compiled_model force_spinning_stop
        function_expansion_byte_limit function_expansion_node_limit gqa_value_layout
        graph_optimization_level graph_optimizations_loop_level inter_op.allow_spinning
        inter_op.spin_backoff_max inter_op.spin_duration_us inter_op_num_threads
        intra_op.allow_spinning intra_op.spin_backoff_max intra_op.spin_duration_us
        intra_op_num_threads intra_op_thread_affinities kernel_dispatch_policy
        layer_assignment_settings load_model_format max_shape_override name_based_layer_assignment
        node_partition_config_file prepack.enable_parallel qdq_matmulnbits_accuracy_level
        qdq_matmulnbits_block_size qdqisint8allowed resource_cuda_partitioning_settings
        set_denormal_as_zero strict_shape_type_inference use_deterministic_compute
        use_device_allocator_for_initializers x64quantprecision""",
    )
    | _keys(
        "optimization",
        """constant_folding_max_output_size_in_bytes disable_specified_optimizers
        enable_cast_chain_elimination enable_gelu_approximation minimal_build_optimizations""",
    )
    | _keys(
        "mlas",
        "disable_kleidiai enable_gemm_fastmath_arm64_bfloat16 qnbit.force_fp32 use_lut_gemm",
    )
)
