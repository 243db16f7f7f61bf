// Generated from include/ortlane/ortlane.h by `make generate-rust`. Do not edit.

pub const ORTLANE_ABI_VERSION: i32 = 2;
#[repr(C)]
#[derive(Debug)]
pub struct ortlane_error {
    _unused: [u8; 0],
}
#[repr(C)]
#[derive(Debug)]
pub struct ortlane_options {
    _unused: [u8; 0],
}
#[repr(C)]
#[derive(Debug)]
pub struct ortlane_model {
    _unused: [u8; 0],
}
#[repr(C)]
#[derive(Debug)]
pub struct ortlane_value {
    _unused: [u8; 0],
}
#[repr(C)]
#[derive(Debug)]
pub struct ortlane_cancel_token {
    _unused: [u8; 0],
}
#[repr(C)]
#[derive(Debug)]
pub struct ortlane_future {
    _unused: [u8; 0],
}
#[repr(C)]
#[derive(Debug)]
pub struct ortlane_completions {
    _unused: [u8; 0],
}
#[repr(C)]
#[derive(Debug)]
pub struct ortlane_slot {
    _unused: [u8; 0],
}
#[repr(C)]
#[derive(Debug)]
pub struct ortlane_sequence {
    _unused: [u8; 0],
}
#[repr(C)]
#[derive(Debug)]
pub struct ortlane_mark {
    _unused: [u8; 0],
}
#[repr(C)]
#[derive(Debug)]
pub struct ortlane_tuning {
    _unused: [u8; 0],
}
pub type ortlane_release_callback =
    ::core::option::Option<unsafe extern "C" fn(owner: *mut ::core::ffi::c_void)>;
pub type ortlane_code = i32;
pub const ORTLANE_OK: ortlane_code = 0;
pub const ORTLANE_INVALID_ARGUMENT: ortlane_code = 1;
pub const ORTLANE_INVALID_MODEL: ortlane_code = 2;
pub const ORTLANE_UNAVAILABLE: ortlane_code = 3;
pub const ORTLANE_UNSUPPORTED: ortlane_code = 4;
pub const ORTLANE_OUT_OF_MEMORY: ortlane_code = 5;
pub const ORTLANE_QUEUE_FULL: ortlane_code = 6;
pub const ORTLANE_TIMEOUT: ortlane_code = 7;
pub const ORTLANE_CANCELLED: ortlane_code = 8;
pub const ORTLANE_CLOSED: ortlane_code = 9;
pub const ORTLANE_DEVICE_LOST: ortlane_code = 10;
pub const ORTLANE_RUNTIME: ortlane_code = 11;
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct ortlane_runtime_info {
    pub version: *const ::core::ffi::c_char,
    pub path: *const ::core::ffi::c_char,
    pub has_cuda: bool,
}
impl Default for ortlane_runtime_info {
    fn default() -> Self {
        let mut s = ::core::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::core::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type ortlane_log_level = i32;
pub const ORTLANE_LOG_DEBUG: ortlane_log_level = 0;
pub const ORTLANE_LOG_INFO: ortlane_log_level = 1;
pub const ORTLANE_LOG_WARNING: ortlane_log_level = 2;
pub const ORTLANE_LOG_ERROR: ortlane_log_level = 3;
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct ortlane_log_record {
    pub source: *const ::core::ffi::c_char,
    pub message: *const ::core::ffi::c_char,
    pub level: ortlane_log_level,
}
impl Default for ortlane_log_record {
    fn default() -> Self {
        let mut s = ::core::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::core::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type ortlane_log_callback = ::core::option::Option<
    unsafe extern "C" fn(context: *mut ::core::ffi::c_void, record: *const ortlane_log_record),
>;
pub type ortlane_dtype = i32;
pub const ORTLANE_UNDEFINED: ortlane_dtype = 0;
pub const ORTLANE_FLOAT32: ortlane_dtype = 1;
pub const ORTLANE_UINT8: ortlane_dtype = 2;
pub const ORTLANE_INT8: ortlane_dtype = 3;
pub const ORTLANE_UINT16: ortlane_dtype = 4;
pub const ORTLANE_INT16: ortlane_dtype = 5;
pub const ORTLANE_INT32: ortlane_dtype = 6;
pub const ORTLANE_INT64: ortlane_dtype = 7;
pub const ORTLANE_STRING: ortlane_dtype = 8;
pub const ORTLANE_BOOL: ortlane_dtype = 9;
pub const ORTLANE_FLOAT16: ortlane_dtype = 10;
pub const ORTLANE_FLOAT64: ortlane_dtype = 11;
pub const ORTLANE_UINT32: ortlane_dtype = 12;
pub const ORTLANE_UINT64: ortlane_dtype = 13;
pub const ORTLANE_COMPLEX64: ortlane_dtype = 14;
pub const ORTLANE_COMPLEX128: ortlane_dtype = 15;
pub const ORTLANE_BFLOAT16: ortlane_dtype = 16;
pub const ORTLANE_FLOAT8_E4M3FN: ortlane_dtype = 17;
pub const ORTLANE_FLOAT8_E4M3FNUZ: ortlane_dtype = 18;
pub const ORTLANE_FLOAT8_E5M2: ortlane_dtype = 19;
pub const ORTLANE_FLOAT8_E5M2FNUZ: ortlane_dtype = 20;
pub const ORTLANE_UINT4: ortlane_dtype = 21;
pub const ORTLANE_INT4: ortlane_dtype = 22;
pub const ORTLANE_FLOAT4_E2M1FN: ortlane_dtype = 23;
pub const ORTLANE_FLOAT8_E8M0FNU: ortlane_dtype = 24;
pub const ORTLANE_UINT2: ortlane_dtype = 25;
pub const ORTLANE_INT2: ortlane_dtype = 26;
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct ortlane_string {
    pub data: *const ::core::ffi::c_char,
    pub size: usize,
}
impl Default for ortlane_string {
    fn default() -> Self {
        let mut s = ::core::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::core::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub const ORTLANE_CPU: i32 = 0;
pub const ORTLANE_CUDA: i32 = 1;
pub const ORTLANE_DML: i32 = 2;
pub const ORTLANE_WEBGPU: i32 = 3;
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct ortlane_location {
    pub kind: i32,
    pub index: i32,
}
pub type ortlane_kind = i32;
pub const ORTLANE_KIND_NONE: ortlane_kind = 0;
pub const ORTLANE_KIND_TENSOR: ortlane_kind = 1;
pub const ORTLANE_KIND_SEQUENCE: ortlane_kind = 2;
pub const ORTLANE_KIND_MAP: ortlane_kind = 3;
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct ortlane_value_info {
    pub kind: ortlane_kind,
    pub dtype: ortlane_dtype,
    pub location: ortlane_location,
    pub data: *mut ::core::ffi::c_void,
    pub shape: *const i64,
    pub rank: usize,
    pub size: usize,
    pub size_bytes: usize,
}
impl Default for ortlane_value_info {
    fn default() -> Self {
        let mut s = ::core::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::core::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type ortlane_progress_callback = ::core::option::Option<
    unsafe extern "C" fn(
        context: *mut ::core::ffi::c_void,
        step: *const ::core::ffi::c_char,
        done: u64,
        total: u64,
    ) -> bool,
>;
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct ortlane_option_info {
    pub name: *const ::core::ffi::c_char,
    pub placeholder: *const ::core::ffi::c_char,
    pub help: *const ::core::ffi::c_char,
    pub repeats: bool,
}
impl Default for ortlane_option_info {
    fn default() -> Self {
        let mut s = ::core::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::core::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct ortlane_dimension {
    pub size: i64,
    pub name: *const ::core::ffi::c_char,
}
impl Default for ortlane_dimension {
    fn default() -> Self {
        let mut s = ::core::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::core::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct ortlane_port {
    pub name: *const ::core::ffi::c_char,
    pub r#type: *const ::core::ffi::c_char,
    pub description: *const ::core::ffi::c_char,
    pub shape: *const ortlane_dimension,
    pub rank: usize,
    pub kind: ortlane_kind,
    pub dtype: ortlane_dtype,
    pub key_dtype: ortlane_dtype,
    pub has_shape: bool,
    pub optional: bool,
}
impl Default for ortlane_port {
    fn default() -> Self {
        let mut s = ::core::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::core::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type ortlane_port_role = i32;
pub const ORTLANE_INPUTS: ortlane_port_role = 0;
pub const ORTLANE_OUTPUTS: ortlane_port_role = 1;
pub const ORTLANE_OVERRIDABLE_INITIALIZERS: ortlane_port_role = 2;
pub const ORTLANE_INTERMEDIATES: ortlane_port_role = 3;
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct ortlane_metadata_entry {
    pub key: *const ::core::ffi::c_char,
    pub value: *const ::core::ffi::c_char,
}
impl Default for ortlane_metadata_entry {
    fn default() -> Self {
        let mut s = ::core::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::core::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct ortlane_metadata {
    pub producer: *const ::core::ffi::c_char,
    pub graph_name: *const ::core::ffi::c_char,
    pub domain: *const ::core::ffi::c_char,
    pub description: *const ::core::ffi::c_char,
    pub graph_description: *const ::core::ffi::c_char,
    pub version: i64,
    pub custom: *const ortlane_metadata_entry,
    pub custom_count: usize,
    pub producer_size: usize,
    pub graph_name_size: usize,
    pub domain_size: usize,
    pub description_size: usize,
    pub graph_description_size: usize,
    pub custom_key_sizes: *const usize,
    pub custom_value_sizes: *const usize,
}
impl Default for ortlane_metadata {
    fn default() -> Self {
        let mut s = ::core::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::core::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct ortlane_input {
    pub name: *const ::core::ffi::c_char,
    pub data: *const ::core::ffi::c_void,
    pub size_bytes: usize,
    pub shape: *const i64,
    pub rank: usize,
    pub dtype: ortlane_dtype,
    pub location: ortlane_location,
    pub value: *const ortlane_value,
}
impl Default for ortlane_input {
    fn default() -> Self {
        let mut s = ::core::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::core::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct ortlane_output {
    pub name: *const ::core::ffi::c_char,
    pub value: *const ortlane_value,
    pub info: ortlane_value_info,
}
impl Default for ortlane_output {
    fn default() -> Self {
        let mut s = ::core::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::core::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct ortlane_outputs {
    pub items: *const ortlane_output,
    pub count: usize,
}
impl Default for ortlane_outputs {
    fn default() -> Self {
        let mut s = ::core::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::core::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct ortlane_destination {
    pub name: *const ::core::ffi::c_char,
    pub tensor: *const ortlane_value,
}
impl Default for ortlane_destination {
    fn default() -> Self {
        let mut s = ::core::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::core::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type ortlane_when_full = i32;
pub const ORTLANE_WHEN_FULL_DEFAULT: ortlane_when_full = 0;
pub const ORTLANE_WHEN_FULL_WAIT: ortlane_when_full = 1;
pub const ORTLANE_WHEN_FULL_FAIL: ortlane_when_full = 2;
pub const ORTLANE_WHEN_FULL_OVERFLOW: ortlane_when_full = 3;
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct ortlane_run_options {
    pub size: usize,
    pub outputs: *const *const ::core::ffi::c_char,
    pub output_count: usize,
    pub into: *const ortlane_destination,
    pub into_count: usize,
    pub keep_on_device: bool,
    pub has_stream: bool,
    pub has_timeout: bool,
    pub when_full: ortlane_when_full,
    pub stream: *mut ::core::ffi::c_void,
    pub timeout_ns: i64,
    pub interrupted:
        ::core::option::Option<unsafe extern "C" fn(context: *mut ::core::ffi::c_void) -> bool>,
    pub interrupted_context: *mut ::core::ffi::c_void,
    pub release: ortlane_release_callback,
    pub owner: *mut ::core::ffi::c_void,
    pub cancel: *const ortlane_cancel_token,
}
impl Default for ortlane_run_options {
    fn default() -> Self {
        let mut s = ::core::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::core::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct ortlane_named_shape {
    pub name: *const ::core::ffi::c_char,
    pub shape: *const i64,
    pub rank: usize,
}
impl Default for ortlane_named_shape {
    fn default() -> Self {
        let mut s = ::core::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::core::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type ortlane_done_callback = ::core::option::Option<
    unsafe extern "C" fn(context: *mut ::core::ffi::c_void, future: *const ortlane_future),
>;
pub const ORTLANE_ALL_ROWS: i64 = -1;
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct ortlane_stat {
    pub name: *const ::core::ffi::c_char,
    pub value: u64,
}
impl Default for ortlane_stat {
    fn default() -> Self {
        let mut s = ::core::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::core::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct ortlane_histogram {
    pub name: *const ::core::ffi::c_char,
    pub bounds: *const f64,
    pub counts: *const u64,
    pub bound_count: usize,
    pub sum: f64,
}
impl Default for ortlane_histogram {
    fn default() -> Self {
        let mut s = ::core::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::core::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct ortlane_histograms {
    pub items: *const ortlane_histogram,
    pub count: usize,
}
impl Default for ortlane_histograms {
    fn default() -> Self {
        let mut s = ::core::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::core::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub const ORTLANE_TRIM_PLANS: u32 = 1;
crate::library::functions! {
    pub fn ortlane_error_code(error: *const ortlane_error) -> ortlane_code;
    pub fn ortlane_error_message(error: *const ortlane_error) -> *const ::core::ffi::c_char;
    pub fn ortlane_error_ort_status(error: *const ortlane_error) -> i32;
    pub fn ortlane_error_free(error: *mut ortlane_error);
    pub fn ortlane_code_name(code: ortlane_code) -> *const ::core::ffi::c_char;
    pub fn ortlane_abi_version() -> i32;
    pub fn ortlane_version() -> *const ::core::ffi::c_char;
    pub fn ortlane_runtime_describe(out: *mut *const ortlane_runtime_info) -> *mut ortlane_error;
    pub fn ortlane_use_runtime_library(path: *const ::core::ffi::c_char) -> *mut ortlane_error;
    pub fn ortlane_use_runtime(api_base: *const ::core::ffi::c_void) -> *mut ortlane_error;
    pub fn ortlane_add_package_folder(folder: *const ::core::ffi::c_char) -> *mut ortlane_error;
    pub fn ortlane_wait_at_exit(time_ns: i64) -> *mut ortlane_error;
    pub fn ortlane_log_to_callback(
        least: ortlane_log_level,
        callback: ortlane_log_callback,
        release: ortlane_release_callback,
        context: *mut ::core::ffi::c_void,
    ) -> *mut ortlane_error;
    pub fn ortlane_log_to_queue(least: ortlane_log_level) -> *mut ortlane_error;
    pub fn ortlane_log_to_nowhere();
    pub fn ortlane_log_take() -> *mut ortlane_log_record;
    pub fn ortlane_log_record_free(record: *mut ortlane_log_record);
    pub fn ortlane_dtype_name(dtype: ortlane_dtype) -> *const ::core::ffi::c_char;
    pub fn ortlane_dtype_parse(name: *const ::core::ffi::c_char) -> ortlane_dtype;
    pub fn ortlane_dtype_bits(dtype: ortlane_dtype) -> usize;
    pub fn ortlane_float16_from_float(value: f32) -> u16;
    pub fn ortlane_float16_to_float(bits: u16) -> f32;
    pub fn ortlane_bfloat16_from_float(value: f32) -> u16;
    pub fn ortlane_bfloat16_to_float(bits: u16) -> f32;
    pub fn ortlane_value_describe(
        value: *const ortlane_value,
        out: *mut ortlane_value_info,
    ) -> *mut ortlane_error;
    pub fn ortlane_value_share(
        value: *const ortlane_value,
        out: *mut *mut ortlane_value,
    ) -> *mut ortlane_error;
    pub fn ortlane_value_free(value: *mut ortlane_value);
    pub fn ortlane_tensor_empty(
        dtype: ortlane_dtype,
        shape: *const i64,
        rank: usize,
        out: *mut *mut ortlane_value,
    ) -> *mut ortlane_error;
    pub fn ortlane_tensor_copy(
        data: *const ::core::ffi::c_void,
        dtype: ortlane_dtype,
        shape: *const i64,
        rank: usize,
        out: *mut *mut ortlane_value,
    ) -> *mut ortlane_error;
    pub fn ortlane_tensor_wrap(
        data: *mut ::core::ffi::c_void,
        dtype: ortlane_dtype,
        shape: *const i64,
        rank: usize,
        location: ortlane_location,
        release: ortlane_release_callback,
        owner: *mut ::core::ffi::c_void,
        out: *mut *mut ortlane_value,
    ) -> *mut ortlane_error;
    pub fn ortlane_tensor_use_on(
        tensor: *const ortlane_value,
        stream: *mut ::core::ffi::c_void,
    ) -> *mut ortlane_error;
    pub fn ortlane_tensor_to_host(
        tensor: *const ortlane_value,
        out: *mut *mut ortlane_value,
    ) -> *mut ortlane_error;
    pub fn ortlane_value_new_none(out: *mut *mut ortlane_value) -> *mut ortlane_error;
    pub fn ortlane_value_new_sequence(
        items: *const *const ortlane_value,
        count: usize,
        out: *mut *mut ortlane_value,
    ) -> *mut ortlane_error;
    pub fn ortlane_value_new_map(
        keys: *const ortlane_value,
        values: *const ortlane_value,
        out: *mut *mut ortlane_value,
    ) -> *mut ortlane_error;
    pub fn ortlane_value_item(
        sequence: *const ortlane_value,
        index: usize,
        out: *mut *mut ortlane_value,
    ) -> *mut ortlane_error;
    pub fn ortlane_value_map_keys(
        map: *const ortlane_value,
        out: *mut *mut ortlane_value,
    ) -> *mut ortlane_error;
    pub fn ortlane_value_map_values(
        map: *const ortlane_value,
        out: *mut *mut ortlane_value,
    ) -> *mut ortlane_error;
    pub fn ortlane_options_new(out: *mut *mut ortlane_options) -> *mut ortlane_error;
    pub fn ortlane_options_free(options: *mut ortlane_options);
    pub fn ortlane_options_set(
        options: *mut ortlane_options,
        name: *const ::core::ffi::c_char,
        text: *const ::core::ffi::c_char,
    ) -> *mut ortlane_error;
    pub fn ortlane_options_set_entry(
        options: *mut ortlane_options,
        name: *const ::core::ffi::c_char,
        key: *const ::core::ffi::c_char,
        text: *const ::core::ffi::c_char,
    ) -> *mut ortlane_error;
    pub fn ortlane_options_set_constant(
        options: *mut ortlane_options,
        input: *const ::core::ffi::c_char,
        tensor: *const ortlane_value,
    ) -> *mut ortlane_error;
    pub fn ortlane_options_set_progress(
        options: *mut ortlane_options,
        progress: ortlane_progress_callback,
        context: *mut ::core::ffi::c_void,
    ) -> *mut ortlane_error;
    pub fn ortlane_option_list(
        out: *mut *const ortlane_option_info,
        count: *mut usize,
    ) -> *mut ortlane_error;
    pub fn ortlane_model_load(
        path: *const ::core::ffi::c_char,
        options: *const ortlane_options,
        out: *mut *mut ortlane_model,
    ) -> *mut ortlane_error;
    pub fn ortlane_model_load_bytes(
        bytes: *const ::core::ffi::c_void,
        size: usize,
        options: *const ortlane_options,
        out: *mut *mut ortlane_model,
    ) -> *mut ortlane_error;
    pub fn ortlane_pipeline_new(
        models: *const *const ortlane_model,
        count: usize,
        options: *const ortlane_options,
        out: *mut *mut ortlane_model,
    ) -> *mut ortlane_error;
    pub fn ortlane_model_close(model: *const ortlane_model) -> *mut ortlane_error;
    pub fn ortlane_model_free(model: *mut ortlane_model);
    pub fn ortlane_model_ports(
        model: *const ortlane_model,
        role: ortlane_port_role,
        out: *mut *const ortlane_port,
        count: *mut usize,
    ) -> *mut ortlane_error;
    pub fn ortlane_model_metadata(
        model: *const ortlane_model,
        out: *mut *const ortlane_metadata,
    ) -> *mut ortlane_error;
    pub fn ortlane_model_device(
        model: *const ortlane_model,
        out: *mut ortlane_location,
    ) -> *mut ortlane_error;
    pub fn ortlane_outputs_find(
        outputs: *const ortlane_outputs,
        name: *const ::core::ffi::c_char,
        out: *mut *const ortlane_output,
    ) -> *mut ortlane_error;
    pub fn ortlane_outputs_free(outputs: *mut ortlane_outputs);
    pub fn ortlane_model_queue_limit(
        model: *const ortlane_model,
        max_queue: *mut usize,
        when_full: *mut ortlane_when_full,
    ) -> *mut ortlane_error;
    pub fn ortlane_cancel_token_new(out: *mut *mut ortlane_cancel_token) -> *mut ortlane_error;
    pub fn ortlane_cancel_token_cancel(token: *const ortlane_cancel_token) -> *mut ortlane_error;
    pub fn ortlane_cancel_token_cancelled(
        token: *const ortlane_cancel_token,
        out: *mut bool,
    ) -> *mut ortlane_error;
    pub fn ortlane_cancel_token_free(token: *mut ortlane_cancel_token);
    pub fn ortlane_model_run(
        model: *const ortlane_model,
        inputs: *const ortlane_input,
        input_count: usize,
        options: *const ortlane_run_options,
        out: *mut *mut ortlane_outputs,
    ) -> *mut ortlane_error;
    pub fn ortlane_model_submit(
        model: *const ortlane_model,
        inputs: *const ortlane_input,
        input_count: usize,
        options: *const ortlane_run_options,
        out: *mut *mut ortlane_future,
    ) -> *mut ortlane_error;
    pub fn ortlane_model_buffer(
        model: *const ortlane_model,
        dtype: ortlane_dtype,
        shape: *const i64,
        rank: usize,
        out: *mut *mut ortlane_value,
    ) -> *mut ortlane_error;
    pub fn ortlane_model_warm_up(
        model: *const ortlane_model,
        examples: *const ortlane_input,
        count: usize,
        options: *const ortlane_run_options,
    ) -> *mut ortlane_error;
    pub fn ortlane_model_warm_up_shapes(
        model: *const ortlane_model,
        shapes: *const ortlane_named_shape,
        count: usize,
        options: *const ortlane_run_options,
    ) -> *mut ortlane_error;
    pub fn ortlane_model_tune(
        model: *const ortlane_model,
        examples: *const ortlane_input,
        count: usize,
        budget_ns: i64,
        progress: ortlane_progress_callback,
        context: *mut ::core::ffi::c_void,
        out: *mut *mut ortlane_tuning,
    ) -> *mut ortlane_error;
    pub fn ortlane_model_tune_shapes(
        model: *const ortlane_model,
        shapes: *const ortlane_named_shape,
        count: usize,
        budget_ns: i64,
        progress: ortlane_progress_callback,
        context: *mut ::core::ffi::c_void,
        out: *mut *mut ortlane_tuning,
    ) -> *mut ortlane_error;
    pub fn ortlane_tuning_text(tuning: *const ortlane_tuning) -> *const ::core::ffi::c_char;
    pub fn ortlane_tuning_json(tuning: *const ortlane_tuning) -> *const ::core::ffi::c_char;
    pub fn ortlane_tuning_free(tuning: *mut ortlane_tuning);
    pub fn ortlane_model_mark(
        model: *const ortlane_model,
        stream: *mut ::core::ffi::c_void,
        out: *mut *mut ortlane_mark,
    ) -> *mut ortlane_error;
    pub fn ortlane_mark_passed(mark: *const ortlane_mark, out: *mut bool) -> *mut ortlane_error;
    pub fn ortlane_mark_free(mark: *mut ortlane_mark);
    pub fn ortlane_future_get(
        future: *const ortlane_future,
        out: *mut *mut ortlane_outputs,
    ) -> *mut ortlane_error;
    pub fn ortlane_future_done(
        future: *const ortlane_future,
        done: *mut bool,
    ) -> *mut ortlane_error;
    pub fn ortlane_future_wait_for(
        future: *const ortlane_future,
        time_ns: i64,
        done: *mut bool,
    ) -> *mut ortlane_error;
    pub fn ortlane_future_cancel(
        future: *const ortlane_future,
        cancelled: *mut bool,
    ) -> *mut ortlane_error;
    pub fn ortlane_future_on_done(
        future: *const ortlane_future,
        callback: ortlane_done_callback,
        context: *mut ::core::ffi::c_void,
    ) -> *mut ortlane_error;
    pub fn ortlane_future_free(future: *mut ortlane_future);
    pub fn ortlane_completions_new(out: *mut *mut ortlane_completions) -> *mut ortlane_error;
    pub fn ortlane_future_notify(
        future: *const ortlane_future,
        completions: *const ortlane_completions,
        tag: u64,
    ) -> *mut ortlane_error;
    pub fn ortlane_completions_wait(
        completions: *const ortlane_completions,
        time_ns: i64,
        tags: *mut u64,
        capacity: usize,
        count: *mut usize,
    ) -> *mut ortlane_error;
    pub fn ortlane_completions_free(completions: *mut ortlane_completions);
    pub fn ortlane_model_slot(
        model: *const ortlane_model,
        shapes: *const ortlane_named_shape,
        count: usize,
        out: *mut *mut ortlane_slot,
    ) -> *mut ortlane_error;
    pub fn ortlane_slot_inputs(
        slot: *const ortlane_slot,
        out: *mut *const ortlane_outputs,
    ) -> *mut ortlane_error;
    pub fn ortlane_slot_run(
        slot: *const ortlane_slot,
        rows: i64,
        options: *const ortlane_run_options,
        out: *mut *mut ortlane_outputs,
    ) -> *mut ortlane_error;
    pub fn ortlane_slot_submit(
        slot: *const ortlane_slot,
        rows: i64,
        options: *const ortlane_run_options,
        out: *mut *mut ortlane_future,
    ) -> *mut ortlane_error;
    pub fn ortlane_slot_free(slot: *mut ortlane_slot);
    pub fn ortlane_model_sequence(
        model: *const ortlane_model,
        start: *const ortlane_input,
        count: usize,
        out: *mut *mut ortlane_sequence,
    ) -> *mut ortlane_error;
    pub fn ortlane_model_run_sequences(
        model: *const ortlane_model,
        sequences: *const *const ortlane_sequence,
        sequence_count: usize,
        inputs: *const ortlane_input,
        input_count: usize,
        options: *const ortlane_run_options,
        out: *mut *mut ortlane_outputs,
    ) -> *mut ortlane_error;
    pub fn ortlane_sequence_run(
        sequence: *const ortlane_sequence,
        inputs: *const ortlane_input,
        input_count: usize,
        options: *const ortlane_run_options,
        out: *mut *mut ortlane_outputs,
    ) -> *mut ortlane_error;
    pub fn ortlane_sequence_submit(
        sequence: *const ortlane_sequence,
        inputs: *const ortlane_input,
        input_count: usize,
        options: *const ortlane_run_options,
        out: *mut *mut ortlane_future,
    ) -> *mut ortlane_error;
    pub fn ortlane_sequence_state(
        sequence: *const ortlane_sequence,
        out: *mut *mut ortlane_outputs,
    ) -> *mut ortlane_error;
    pub fn ortlane_sequence_fork(
        sequence: *const ortlane_sequence,
        out: *mut *mut ortlane_sequence,
    ) -> *mut ortlane_error;
    pub fn ortlane_sequence_reset(
        sequence: *const ortlane_sequence,
        state: *const ortlane_input,
        count: usize,
    ) -> *mut ortlane_error;
    pub fn ortlane_sequence_close(sequence: *const ortlane_sequence) -> *mut ortlane_error;
    pub fn ortlane_sequence_free(sequence: *mut ortlane_sequence);
    pub fn ortlane_model_stats(
        model: *const ortlane_model,
        stats: *mut ortlane_stat,
        capacity: usize,
        count: *mut usize,
    ) -> *mut ortlane_error;
    pub fn ortlane_model_stat(
        model: *const ortlane_model,
        name: *const ::core::ffi::c_char,
        out: *mut u64,
    ) -> *mut ortlane_error;
    pub fn ortlane_model_histograms(
        model: *const ortlane_model,
        out: *mut *mut ortlane_histograms,
    ) -> *mut ortlane_error;
    pub fn ortlane_histograms_free(histograms: *mut ortlane_histograms);
    pub fn ortlane_model_report_text(
        model: *const ortlane_model,
        out: *mut *mut ::core::ffi::c_char,
    ) -> *mut ortlane_error;
    pub fn ortlane_model_report_json(
        model: *const ortlane_model,
        out: *mut *mut ::core::ffi::c_char,
    ) -> *mut ortlane_error;
    pub fn ortlane_text_free(text: *mut ::core::ffi::c_char);
    pub fn ortlane_model_trim(model: *const ortlane_model, flags: u32) -> *mut ortlane_error;
}
