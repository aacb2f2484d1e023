// Makes the compiler spell out types. Each `fact` that is instantiated becomes an empty kernel,
// whose mangled name holds one `node` for each level of each type.
namespace cuda_driver_probe {

typedef decltype(sizeof 0) size;

// The numbers are repeated in facts.rs.
enum { PLAIN = 0, ENUM = 1, CLASS = 2, POINTER = 3, REFERENCE = 4, ARRAY = 5 };

struct end {};
template <class...> struct list {};
template <int Shape, size Size, size Align, int Const, class Named, class End, class Inner> struct node {};
template <int Item, class Description> __global__ void fact() {}

// `void`, functions and incomplete types have no layout.
template <class T, class = void> struct layout { static const size bytes = 0, align = 0; };
template <class T> struct layout<T, decltype(void(sizeof(T)))> {
  static const size bytes = sizeof(T), align = alignof(T);
};
template <> struct layout<void, void> { static const size bytes = 0, align = 0; };
template <class R, class... A> struct layout<R(A...), void> : layout<void> {};

template <class T, int Const> struct bare;
template <class T> struct describe : bare<T, 0> {};
template <class T> struct describe<const T> : bare<T, 1> {};
template <class T> struct describe<volatile T> : bare<T, 0> {};
template <class T> struct describe<const volatile T> : bare<T, 1> {};

template <int Shape, class T, int Const, class Inner> struct around {
  typedef node<Shape, layout<T>::bytes, layout<T>::align, Const, void, end, typename describe<Inner>::type> type;
};

template <class T, int Const> struct bare {
  static const int shape = __is_enum(T) ? ENUM : __is_class(T) || __is_union(T) ? CLASS : PLAIN;
  typedef node<shape, layout<T>::bytes, layout<T>::align, Const, T, end, void> type;
};
template <class T, int Const> struct bare<T*, Const> : around<POINTER, void*, Const, T> {};
template <class T, int Const> struct bare<T* __restrict__, Const> : around<POINTER, void*, Const, T> {};
template <class T, int Const> struct bare<T&, Const> : around<REFERENCE, void*, Const, T> {};
template <class T, size N, int Const> struct bare<T[N], Const> : around<ARRAY, T[N], Const, T> {};

// nvcc gives the type of a __managed__ variable only as a reference.
template <class Reference> struct variable;
template <class T> struct variable<T&> : describe<T> {};

template <class Function> struct parameters;
template <class... A> struct parameters<void (*)(A...)> { typedef list<typename describe<A>::type...> type; };
#ifdef __cpp_noexcept_function_type
template <class... A> struct parameters<void (*)(A...) noexcept> : parameters<void (*)(A...)> {};
#endif

// `which` is overloaded on each kernel's identity, to learn which kernel another spelling means.
template <int Item> struct item {};
void which(...);

}
