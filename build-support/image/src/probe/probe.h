// Makes the compiler spell out types. Each `fact` that is called becomes an empty function,
// whose mangled name holds one `node` for each level of each type.
// It has no directives, because for host functions it is added to text that is already preprocessed.

// Stands in for a type that only the function around it can name, such as a lambda's.
template <int Size, int Align> class alignas(Align) cuda_driver_local_type { char bytes[Size]; };
// The same behind a pointer, where not even its size is known.
class cuda_driver_local_pointee;

namespace cuda_driver_probe {

typedef decltype(sizeof 0) size;

// The numbers are repeated in facts.rs.
enum { PLAIN = 0, ENUM = 1, CLASS = 2, POINTER = 3, REFERENCE = 4, ARRAY = 5 };
enum { ITEM = 0, STRUCT = 1, MEMBER = 2, BIT_FIELD = 3 };
enum { STANDARD = 0, AGGREGATE = 1, EMPTY = 2, UNION = 3, OPAQUE = 4 };

struct end {};
template <class...> struct list {};
template <int Shape, size Size, size Align, int Const, class Named, class End, class Inner> struct node {};
template <int About, size Number, size Offset, class Types> __device__ __noinline__ void fact() { asm volatile(""); }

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
template <class T, int Const> struct bare<T&&, Const> : bare<T&, Const> {};
template <class T, size N, int Const> struct bare<T[N], Const> : around<ARRAY, T[N], Const, T> {};

// Reports the members of `T` if it is a struct or an array of them. With `Follow`, a pointer or a table is followed too.
template <class T, bool Follow, bool = __is_class(T) || __is_union(T)> struct visit { static __device__ void run() {} };
template <class T, bool Follow> struct strip : visit<T, Follow> {};
template <class T, bool Follow> struct unqualified : strip<T, Follow> {};
template <class T, bool Follow> struct unqualified<const T, Follow> : strip<T, Follow> {};
template <class T, bool Follow> struct unqualified<volatile T, Follow> : strip<T, Follow> {};
template <class T, bool Follow> struct unqualified<const volatile T, Follow> : strip<T, Follow> {};
template <class T> struct strip<T*, true> : unqualified<T, false> {};
template <class T> struct strip<T**, true> : strip<T*, true> {};
template <class T> struct strip<T* const*, true> : strip<T*, true> {};
template <class T> struct strip<T* __restrict__, true> : strip<T*, true> {};
template <class T> struct strip<T&, true> : strip<T*, true> {};
template <class T> struct strip<T&&, true> : strip<T*, true> {};
template <class T, size N, bool Follow> struct strip<T[N], Follow> : strip<T, Follow> {};

// Asks for each name that a member may have. It is written after this file.
template <class T, bool Follow> __device__ void members();

template <class T, bool Follow, bool IsComplete> struct complete { static __device__ void run() {} };
template <class T, bool Follow> struct complete<T, Follow, true> {
  // In a standard layout all members have the same access, and in an aggregate all are public.
  static const int sort = __is_union(T) ? UNION : __is_empty(T) ? EMPTY : __is_standard_layout(T) ? STANDARD
                        : __is_aggregate(T) ? AGGREGATE : OPAQUE;
  static __device__ __noinline__ void run() {
    fact<STRUCT, sort, 0, list<typename describe<T>::type> >();
    members<T, Follow>();
  }
};
template <class T, bool Follow> struct visit<T, Follow, true> : complete<T, Follow, (layout<T>::bytes > 0)> {};

template <class T, bool Follow, size Name, size Offset, class M> __device__ void member() {
  fact<MEMBER, Name, Offset, list<typename describe<T>::type, typename describe<M>::type> >();
  unqualified<M, Follow>::run();
}

// Most structs lack most names, and a call with a pointer to this finds that out without instantiating anything.
template <class T, bool Follow> struct subject;

// These pick among the overloads for a name that it has: a member, a static one, an enumerator, and a bit-field or
// reference.
struct value {};
struct constant : value {};
struct addressable : constant {};
template <class Pointer> struct if_member {};
template <class M, class C> struct if_member<M C::*> { typedef void type; };
template <class Pointer> struct if_static {};
template <class M> struct if_static<M*> { typedef void type; };
template <class M, M> struct if_constant { typedef void type; };
template <class M> struct if_temporary { typedef void type; };
template <class M> struct if_temporary<M&> {};
template <class M> struct if_value { typedef void type; };

template <size Item, class... T> __device__ void item() {
  fact<ITEM, Item, 0, list<typename describe<T>::type...> >();
  int each[] = {0, (unqualified<T, true>::run(), 0)...};
  (void)each;
}

}
