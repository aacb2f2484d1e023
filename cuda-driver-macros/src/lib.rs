//! Typed kernel launchers for `cuda-driver`.
