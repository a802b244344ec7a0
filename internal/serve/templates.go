package serve

import (
	"cmp"
	"maps"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/fleet"
	"github.com/paddock-sandbox/paddock/internal/web"
)

func namesOf(tp fleet.Template) []string {
	if tp.Name == "" {
		return []string{}
	}
	return []string{tp.Name}
}

func describeSnapshot(tp fleet.Template, tag string) object {
	names := []string{}
	if tp.Name != "" {
		names = append(names, tp.Name+":"+tag)
	}
	return object{"snapshotID": cmp.Or(tp.Name, tp.ID) + ":" + tag, "names": names}
}

func snapshot(c call, box *fleet.Box) error {
	var asked struct {
		Name   string `json:"name"`
		Memory bool   `json:"memory"`
	}
	if err := c.decode(&asked); err != nil {
		return err
	}
	if asked.Memory {
		return fleet.Unsupported("a snapshot of the memory", "one of the files is what you get without asking for it")
	}
	tp, tag, err := box.Snapshot(c.Context(), asked.Name)
	if err != nil {
		return err
	}
	sayFilesOnly(c)
	return web.Send(c.w, http.StatusCreated, describeSnapshot(tp, tag))
}

func listSnapshots(c call) error {
	sandbox, typed := c.URL.Query().Get("sandboxID"), c.URL.Query().Get("name")
	named, _ := c.tenant.Template(typed)
	_, wantedTag, _ := strings.Cut(strings.ToLower(typed), ":")
	var rows []row
	for _, tp := range c.tenant.Templates() {
		for _, b := range tp.Builds {
			for _, tag := range tp.TagsOf(b.ID) {
				if tp.Sandbox != "" && (sandbox == "" || sandbox == tp.Sandbox) && (typed == "" || named.ID == tp.ID && cmp.Or(wantedTag, tag) == tag) {
					rows = append(rows, row{b.Created, tp.ID + tag, describeSnapshot(tp, tag)})
				}
			}
		}
	}
	return sendPage(c, rows)
}

func newBuild(c call) error {
	var asked struct {
		Name  string   `json:"name"`
		Alias string   `json:"alias"`
		Tags  []string `json:"tags"`
		size
	}
	if err := c.decode(&asked); err != nil {
		return err
	}
	tp, b, err := c.tenant.NewBuild(cmp.Or(asked.Name, asked.Alias), asked.Tags, fleet.Size(asked.size))
	if err != nil {
		return err
	}
	return web.Send(c.w, http.StatusAccepted, object{"templateID": tp.ID, "buildID": b.ID, "names": namesOf(tp), "aliases": namesOf(tp), "tags": b.Wanted, "public": false})
}

func offerUpload(c call) error {
	if _, err := c.tenant.Template(c.PathValue("template")); err != nil {
		return err
	}
	token, present, err := c.tenant.OfferUpload(c.PathValue("hash"))
	if err != nil {
		return err
	}
	scheme := "http://"
	if c.TLS != nil || c.Header.Get("X-Forwarded-Proto") == "https" {
		scheme = "https://"
	}
	return web.Send(c.w, http.StatusCreated, object{"present": present, "url": scheme + c.Host + "/paddock/v1/uploads/" + token})
}

// upload is bounded by the key's storage.
func (s *server) upload(w http.ResponseWriter, r *http.Request) error {
	body, err := web.BodyOf(w, r, math.MaxInt64-1)
	if err != nil {
		return err
	}
	return s.fleet.Upload(r.PathValue("token"), body)
}

func startBuild(c call) error {
	var asked struct {
		FromImage    string       `json:"fromImage"`
		FromTemplate string       `json:"fromTemplate"`
		Steps        []fleet.Step `json:"steps"`
		Start        string       `json:"startCmd"`
		Ready        string       `json:"readyCmd"`
		Registry     object       `json:"fromImageRegistry"`
	}
	if err := c.decode(&asked); err != nil {
		return err
	}
	if asked.Registry != nil {
		return fleet.Unsupported("a build's own registry credentials", "have the server's operator pull the image")
	}
	recipe := fleet.Recipe{FromImage: asked.FromImage, FromTemplate: asked.FromTemplate, Steps: asked.Steps, Start: asked.Start, Ready: asked.Ready}
	if err := c.tenant.StartBuild(c.PathValue("template"), c.PathValue("build"), recipe); err != nil {
		return err
	}
	c.w.WriteHeader(http.StatusAccepted)
	return nil
}

func buildStatus(c call) error {
	tp, err := c.tenant.Template(c.PathValue("template"))
	if err != nil {
		return err
	}
	i := slices.IndexFunc(tp.Builds, func(b fleet.Build) bool { return b.ID == c.PathValue("build") })
	if i < 0 {
		return fleet.NotFound("build", c.PathValue("build"))
	}
	offset, err := strconv.ParseUint(cmp.Or(c.URL.Query().Get("logsOffset"), "0"), 10, 31)
	if err != nil {
		return fleet.Invalid("logsOffset is a count of entries")
	}
	b, entries := tp.Builds[i], []object{}
	for _, line := range b.Log[min(int(offset), len(b.Log)):] {
		entries = append(entries, object{"timestamp": line.Time, "level": line.Level, "message": line.Message})
	}
	described := object{"templateID": tp.ID, "buildID": b.ID, "status": b.Status, "logs": []string{}, "logEntries": entries}
	if b.Status == fleet.Failed {
		described["reason"] = object{"message": b.Reason, "step": cmp.Or(b.Step, "finalize")}
	}
	return web.Send(c.w, http.StatusOK, described)
}

func describeBuild(c call, tp fleet.Template, b fleet.Build) object {
	most, _ := c.tenant.Ceiling()
	return object{
		"buildID": b.ID, "status": b.Status, "createdAt": b.Created.UTC(), "updatedAt": b.Updated.UTC(), "tags": append([]string{}, tp.TagsOf(b.ID)...),
		"cpuCount": cmp.Or(b.Size.CPUs, (most.Limits.MilliCPUs+999)/1000), "memoryMB": cmp.Or(b.Size.MemoryMB, most.Limits.Memory>>20),
		"diskSizeMB": most.Limits.Disk >> 20, "envdVersion": daemonVersion,
	}
}

func summarise(c call, tp fleet.Template) object {
	described := object{
		"templateID": tp.ID, "names": namesOf(tp), "public": false, "aliases": namesOf(tp), "isDefault": false, "createdAt": tp.Created.UTC(), "updatedAt": tp.Created.UTC(), "createdBy": nil,
		"lastSpawnedAt": orNull(tp.LastSpawn.UTC()), "spawnCount": tp.Spawns, "buildCount": len(tp.Builds), "buildStatus": fleet.Waiting,
	}
	var usual fleet.Build
	for _, b := range tp.Builds {
		if described["updatedAt"], described["buildStatus"] = b.Updated.UTC(), b.Status; tp.Tags[fleet.DefaultTag] == b.ID {
			usual, described["defaultBuild"] = b, describeBuild(c, tp, b)
		}
	}
	// The list has the default build's fields at the top.
	build := describeBuild(c, tp, usual)
	for _, field := range []string{"buildID", "cpuCount", "memoryMB", "diskSizeMB", "envdVersion"} {
		described[field] = build[field]
	}
	return described
}

func listTemplates(c call) error {
	var rows []row
	for _, tp := range c.tenant.Templates() {
		if tp.Sandbox == "" {
			rows = append(rows, row{tp.Created, tp.ID, summarise(c, tp)})
		}
	}
	return sendPage(c, rows)
}

func describeTemplate(c call) error {
	tp, err := c.tenant.Template(c.PathValue("template"))
	if err != nil {
		return err
	}
	return web.Send(c.w, http.StatusOK, summarise(c, tp))
}

// templatePart serves three routes that one pattern cannot tell apart.
func templatePart(c call) error {
	name, part := c.PathValue("template"), c.PathValue("part")
	if name == "aliases" {
		id, err := c.tenant.Exists(part)
		if err != nil {
			return err
		}
		return web.Send(c.w, http.StatusOK, object{"templateID": id, "public": false})
	}
	tp, err := c.tenant.Template(name)
	switch {
	case err != nil:
		return err
	case part == "builds":
		return listBuilds(c, tp)
	case part != "tags":
		return fleet.Unsupported("this route", "docs/e2b.md lists what it has")
	}
	tags := []object{}
	for _, tag := range slices.Sorted(maps.Keys(tp.Tags)) {
		b := tp.Builds[slices.IndexFunc(tp.Builds, func(b fleet.Build) bool { return b.ID == tp.Tags[tag] })]
		tags = append(tags, object{"tag": tag, "buildID": b.ID, "createdAt": b.Updated.UTC()})
	}
	return web.Send(c.w, http.StatusOK, tags)
}

func listBuilds(c call, tp fleet.Template) error {
	statuses, tag := listOf(c.URL.Query(), "status"), c.URL.Query().Get("tag")
	var rows []row
	for _, b := range tp.Builds {
		if (len(statuses) == 0 || slices.Contains(statuses, b.Status)) && (tag == "" || tp.Tags[tag] == b.ID || slices.Contains(b.Wanted, tag)) {
			rows = append(rows, row{b.Created, b.ID, describeBuild(c, tp, b)})
		}
	}
	return sendPage(c, rows)
}

func deleteTemplate(c call) error {
	return web.Done(c.w, c.tenant.DeleteTemplate(c.PathValue("template")))
}

type tagging struct {
	Target string   `json:"target"`
	Name   string   `json:"name"`
	Tags   []string `json:"tags"`
}

func (t *tagging) read(c call) error {
	if err := c.decode(t); err != nil || len(t.Tags) > 0 {
		return err
	}
	return fleet.Invalid("tags is empty")
}

func addTags(c call) error {
	var asked tagging
	if err := asked.read(c); err != nil {
		return err
	}
	id, err := c.tenant.Tag(asked.Target, asked.Tags)
	if err != nil {
		return err
	}
	return web.Send(c.w, http.StatusCreated, object{"buildID": id, "tags": asked.Tags})
}

func removeTags(c call) error {
	var asked tagging
	if err := asked.read(c); err != nil {
		return err
	}
	return web.Done(c.w, c.tenant.Untag(asked.Name, asked.Tags))
}
