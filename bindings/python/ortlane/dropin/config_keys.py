"""Keys of `SessionOptions.add_session_config_entry`, which can be asked for but not listed.

test_surface.py fails for a key that is in ONNX Runtime's libraries and not here.
"""


def _keys(prefix: str, names: str) -> frozenset[str]:
    return frozenset(f"{prefix}.{name}" for name in names.split())


# These ask for files, or for answers from the session itself. "0" and "" ask for nothing.
NEED_STOCK = _keys("ep", "context_enable share_ep_contexts") | _keys(
    "session",
    """collect_node_memory_stats_to_file compile_only debug_layout_transformation enable_profiling
    enable_moe_expert_counting enable_moe_expert_statistics optimized_model_filepath
    record_ep_graph_assignment_info""",
)

# These move a model's experts between devices, from its own files.
NEED_STOCK |= _keys(
    "session.moe.offload",
    """allow_file_backing async_max_tokens budget_group cpu_execution cpu_threads derived_cache_dir
    device_expert_bytes device_working_bytes gpu_budget_bytes gpu_device_mem_limit host_expert_bytes
    host_working_bytes min_expert_weight mode node_overrides pinned_bytes placement popularity_file
    prefill_wave_experts reserve_device_bytes skip_tail_cold_only skip_zero_cold_doorbell
    source_root tail_substitution_min_rank tail_substitution_threshold""",
)

# These choose who holds memory, which ortlane decides.
OVERRIDDEN = _keys(
    "session",
    """use_env_allocators use_external_initializer_file_buffers_directly
    use_ort_model_bytes_directly use_ort_model_bytes_for_initializers""",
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
        """disable_kleidiai enable_gemm_fastmath_arm64_bfloat16 kleidiai.conv_igemm_max_work
        nchwc_depthwise_sliding nchwc_pointwise_conv_max_input_channel_batch qnbit.force_fp32
        use_lut_gemm""",
    )
    | _keys(
        "ep",
        """context_embed_mode context_file_path context_model_external_initializers_file_name
        context_source_model_path cpu.qmoe_deferred_scale enable_weightless
        enable_weightless_ep_context_nodes enable_weightless_mode""",
    )
    | _keys(
        "ep.cuda",
        """fpa_intb_dequant_gemm_min_m fpa_intb_gemm fpa_intb_profile_m
        gqa_workspace_max_total_sequence_length matmul_nbits_m_chunk_size moe_packed_gpu_experts
        runtime_fusion.causal_conv_with_state runtime_fusion.unit_swish""",
    )
    | _keys(
        "session",
        """enable_cpu_mem_arena enable_mem_pattern external_data_loader.chunk_bytes
        external_data_loader.min_size_bytes external_data_loader.pinned_memory_bytes
        external_data_loader.threads log_id log_severity_level log_verbosity_level
        moe_expert_counter_alpha moe_expert_counter_beta moe_expert_counter_state_file
        optimized_model_external_initializers_file_name
        optimized_model_external_initializers_min_size_in_bytes
        save_external_prepacked_constant_initializers save_model_format
        strict_workspace_verification use_per_session_threads""",
    )
)
