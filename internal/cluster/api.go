package cluster

import (
	coordination "k8s.io/api/coordination/v1"
	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/gentype"
	"k8s.io/client-go/rest"
)

type (
	podAPI   = *gentype.ClientWithList[*core.Pod, *core.PodList]
	leaseAPI = *gentype.Client[*coordination.Lease]
)

// connect gives clients for the two kinds that we use. The usual client has every kind, which triples the code to build and to load in each Pod.
func connect(access rest.Config, namespace string) (podAPI, leaseAPI, error) {
	scheme := runtime.NewScheme()
	if err := new(runtime.NewSchemeBuilder(core.AddToScheme, coordination.AddToScheme)).AddToScheme(scheme); err != nil {
		return nil, nil, err
	}
	meta.AddToGroupVersion(scheme, schema.GroupVersion{Version: "v1"})
	// The API server's own fairness bounds us, and the keys' rates.
	access.QPS, access.ContentType, access.NegotiatedSerializer = -1, runtime.ContentTypeProtobuf, serializer.NewCodecFactory(scheme).WithoutConversion()
	access.APIPath, access.GroupVersion, access.UserAgent = "/api", &core.SchemeGroupVersion, "paddock-cluster"
	pods, err := rest.RESTClientFor(new(access))
	if err != nil {
		return nil, nil, err
	}
	access.APIPath, access.GroupVersion = "/apis", &coordination.SchemeGroupVersion
	leases, err := rest.RESTClientFor(new(access))
	parameters := runtime.NewParameterCodec(scheme)
	return gentype.NewClientWithList("pods", pods, parameters, namespace, func() *core.Pod { return &core.Pod{} }, func() *core.PodList { return &core.PodList{} }),
		gentype.NewClient("leases", leases, parameters, namespace, func() *coordination.Lease { return &coordination.Lease{} }), err
}
