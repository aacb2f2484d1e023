//! The traits that a type must have, and those that would make it unsound. Checked as this compiles.

use std::marker::PhantomData;
use std::sync::Arc;

use cuda_driver::{
    Args, AsView, AsViewMut, Chunks, ChunksMut, CopyTarget, DeviceBuffer, Kernel, Module, OnHost,
    PinnedBuffer, ReadGuard, TypedKernel, View, ViewMut, WriteGuard,
};
use static_assertions::{assert_impl_all, assert_not_impl_any};

#[cuda_driver::kernels(pub(self) Declared)]
unsafe extern "C" {}

/// An element that must stay on its thread.
type Local = PhantomData<*const ()>;

#[test]
fn modules_and_kernels_are_shared_between_threads() {
    assert_impl_all!(Module: Clone, Send, Sync);
    assert_impl_all!(Kernel: Clone, Send, Sync);
    assert_impl_all!(TypedKernel<(*mut f32,)>: Clone, Send, Sync);
    assert_impl_all!(Declared: Clone, Send, Sync);
}

#[test]
fn a_list_of_arguments_is_launched_by_one_thread_at_a_time() {
    assert_impl_all!(Args<'static>: Send);
    assert_not_impl_any!(Args<'static>: Sync, Clone);
}

#[test]
fn memory_crosses_threads_only_if_its_elements_can() {
    assert_not_impl_any!(DeviceBuffer<Local>: Send, Sync);
    assert_not_impl_any!(PinnedBuffer<Local>: Send, Sync);
    assert_not_impl_any!(View<'static, Local>: Send, Sync);
    assert_not_impl_any!(ViewMut<'static, Local>: Send, Sync);
    assert_not_impl_any!(ReadGuard<'static, Local>: Send, Sync);
    assert_not_impl_any!(WriteGuard<'static, Local>: Send, Sync);
    assert_not_impl_any!(Chunks<'static, Local>: Send, Sync);
    assert_not_impl_any!(ChunksMut<'static, Local>: Send, Sync);
}

#[test]
fn exclusive_access_cannot_be_duplicated() {
    assert_not_impl_any!(ViewMut<'static, u8>: Clone);
    assert_not_impl_any!(ChunksMut<'static, u8>: Clone);
    assert_not_impl_any!(WriteGuard<'static, u8>: Clone);
}

#[test]
fn shared_borrows_cannot_be_written() {
    assert_not_impl_any!(View<'static, u8>: AsViewMut<u8>, CopyTarget<u8>);
    assert_not_impl_any!(View<'static, u8, OnHost>: CopyTarget<u8>);
    assert_not_impl_any!(&'static DeviceBuffer<u8>: AsViewMut<u8>, CopyTarget<u8>);
    assert_not_impl_any!(&'static ViewMut<'static, u8>: AsViewMut<u8>, CopyTarget<u8>);
    assert_not_impl_any!(Arc<DeviceBuffer<u8>>: AsViewMut<u8>, CopyTarget<u8>);
}

#[test]
fn kernels_take_only_device_memory_of_their_element_type() {
    assert_not_impl_any!(Vec<u8>: AsView<u8>);
    assert_not_impl_any!(PinnedBuffer<u8>: AsView<u8>);
    assert_not_impl_any!(View<'static, u8, OnHost>: AsView<u8>);
    assert_not_impl_any!(DeviceBuffer<u8>: AsView<f32>);
}
