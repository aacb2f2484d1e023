//! The simulator, driven through raw calls.

/// Calls a driver function and gives its status.
macro_rules! cu {
    ($name:ident($($argument:expr),*)) => {{
        let function = $crate::machine::DRIVER.$name().unwrap();
        // SAFETY: the tests pass live host pointers, and the simulator checks everything else.
        unsafe { function($($argument),*) }
    }};
}

/// Asserts a call's status, which is success unless another is named.
macro_rules! check {
    ($name:ident $arguments:tt) => {
        check!($name $arguments, CUDA_SUCCESS)
    };
    ($name:ident $arguments:tt, $code:ident) => {
        assert_eq!(cu!($name $arguments), cuda_sys::CUresult::$code, stringify!($name))
    };
}

/// Makes a call that answers through its first argument, which is left out, and gives the answer.
macro_rules! get {
    ($name:ident($($argument:expr),*)) => {{
        let mut answer = Default::default();
        check!($name(&raw mut answer $(, $argument)*));
        answer
    }};
}

mod capture;
mod control;
mod graphs;
mod green;
mod kernels;
mod limits;
mod machine;
mod mappings;
mod memory;
mod races;
#[cfg(target_os = "linux")]
mod sharing;
mod streams;
mod tiles;
